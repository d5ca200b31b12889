"""Sphinx configuration. The site builds offline."""

import os
import re
from importlib.metadata import version as installed

os.environ["MPLBACKEND"] = "agg"

project = "skscore"
copyright = "2027, the skscore developers"
release = installed("skscore")

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
html_theme = "furo"
html_title = f"skscore {release}"

myst_heading_anchors = 2
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "abort_on_example_error": True,
    "capture_repr": (),
    "write_computation_times": False,
}

# scikit-learn's own methods link to its glossary, and its manual describes them.
_INHERITED = ("get_metadata_routing", "get_params", "set_", "fit_transform")


def _skip_inherited(app, what, name, obj, skip, options):
    return skip or name.startswith(_INHERITED)


def _escape_shapes(app, what, name, obj, options, lines):
    """Keep a shape such as (n_iter_,) from being read as a link."""
    lines[:] = [re.sub(r"\b(n_\w+)_(?=[,)])", r"\1\\_", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", _escape_shapes, priority=900)
    app.connect("autodoc-skip-member", _skip_inherited)
