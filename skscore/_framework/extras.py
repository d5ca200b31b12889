"""Import what an optional extra brings."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This feature needs {error.name}, which comes with the extra "
            f"skscore[{extra}]. In a clone of skscore, run: pip install '.[{extra}]'"
        ) from error
