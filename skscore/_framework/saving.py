"""Pickle classes under their public names, so that private modules can move."""

from pkgutil import resolve_name
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


class _Constructor:
    """Calls a class, and is itself loaded as that class, by its public name."""

    def __init__(self, cls: type, module: str) -> None:
        self._class, self._name = cls, f"{module}:{cls.__name__}"

    def __call__(self) -> Any:
        return self._class()

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self._name,)


def public(cls: Class, module: str = "skscore") -> Class:
    """Make instances of `cls` pickle as members of `module`.

    Changing ``__module__`` would do the same, but hide the source from `inspect`.
    """

    def reduce(self: Any, protocol: int) -> Any:
        if type(self) is not cls:  # a user's subclass has a name of its own
            return object.__reduce_ex__(self, protocol)
        return _Constructor(cls, module), (), self.__getstate__()

    cls.__reduce_ex__ = reduce  # type: ignore[assignment]
    return cls
