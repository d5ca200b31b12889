"""The package's layers import one way, and its classes stay shallow."""

import ast
import inspect
from pathlib import Path

import pytest

import skscore

ROOT = Path(skscore.__file__).parent
LAYERS = [
    ["_core.data"],
    ["_core.linear", "_core.optimize"],
    ["_core.experts"],
    [
        "_core.ica",
        "_core.overcomplete",
        "_core.gaussian",
        "_core.parametric",
        "_core.image",
    ],
    ["_framework"],
    ["_mne"],
]
CLASSES = [getattr(skscore, name) for name in skscore.__all__ if name[0].isupper()]


def imports(folder):
    for path in ROOT.joinpath(*folder.split(".")).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_has_a_layer():
    folders = {path.parent for path in ROOT.rglob("[!_]*.py")} - {ROOT}
    names = {".".join(folder.relative_to(ROOT).parts) for folder in folders}
    assert names == {folder for layer in LAYERS for folder in layer}


@pytest.mark.parametrize("level", range(len(LAYERS)))
def test_a_folder_imports_only_from_lower_layers(level):
    lower = [folder for layer in LAYERS[:level] for folder in layer]
    for folder in LAYERS[level]:
        allowed = tuple(f"skscore.{name}." for name in [*lower, folder])
        for name in imports(folder):
            assert name.startswith(allowed) or not name.startswith("skscore")
            assert folder == "_framework" or not name.startswith("sklearn")


@pytest.mark.parametrize("cls", CLASSES)
def test_an_estimator_is_easy_to_read(cls):
    assert sum(base.__module__.startswith("skscore") for base in cls.__mro__[1:]) <= 2
    assert f"class {cls.__name__}(" in inspect.getsource(cls)
