"""Pickle classes under their public names, and bring older models up to date."""

from dataclasses import asdict
from inspect import signature
from pkgutil import resolve_name
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from skscore._core.linear.moments import Moments
from skscore._core.linear.whitening import whiten_standardised
from skscore._framework.devices import converted

Class = TypeVar("Class", bound=type)
# What format 1 did, in terms of parameters that it lacked.
_FORMAT_1_PARAMETERS = {
    "refit": False,
    "covariance": None,
    "domain": "real",
    "given": None,
}


class _Constructor:
    """Calls a class, and is itself loaded as that class, by its public name."""

    def __init__(self, cls: type, module: str) -> None:
        self._class, self._name = cls, f"{module}:{cls.__name__}"

    def __call__(self) -> Any:
        return self._class()

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self._name,)


def _get_state(estimator: BaseEstimator) -> dict[str, Any]:
    """Leave out the rows of a stream that wait for a batch: models get shared."""
    state = BaseEstimator.__getstate__(estimator)
    return {name: value for name, value in state.items() if name != "_waiting"}


def _set_state(estimator: BaseEstimator, state: dict[str, Any]) -> None:
    """Migrate format 1, which had no `_stray` or refit, and could hold rows of data."""
    parameters = signature(type(estimator)).parameters
    for name, value in _FORMAT_1_PARAMETERS.items():
        if name in parameters:
            state.setdefault(name, value)
    if "precision_shift_" in state:
        state.setdefault("shrinkage_", 0.0)
    if "standard_errors_" in state:
        state.setdefault("params_covariance_", None)
        state.setdefault("_dtype", "float64")
    state.pop("_waiting", None)
    old = "_moments" in state and "whole" not in state["_moments"]
    if old:
        # That format dropped no direction for want of whole numbers.
        moments = Moments(**state.pop("_moments"), whole=True).principal()
        if hasattr(estimator, "partial_fit"):
            state["_moments"] = asdict(moments)
    if "_reference" in state and "_stray" not in state:
        state["_stray"] = whiten_standardised(moments).stray if old else 0.0
    BaseEstimator.__setstate__(estimator, state)


def public(cls: Class, module: str = "skscore") -> Class:
    """Make instances of `cls` pickle as members of `module`.

    Changing ``__module__`` would do the same, but hide the source from `inspect`.
    An estimator also gets the hooks by which scikit-learn moves it and routes weights.
    """

    def reduce(self: Any, protocol: int) -> Any:
        if type(self) is not cls:  # a user's subclass has a name of its own
            return object.__reduce_ex__(self, protocol)
        return _Constructor(cls, module), (), self.__getstate__()

    cls.__reduce_ex__ = reduce  # type: ignore[assignment]
    if issubclass(cls, BaseEstimator):
        cls.__getstate__ = _get_state  # type: ignore[assignment, method-assign]
        cls.__setstate__ = _set_state  # type: ignore[attr-defined]
        cls.__sklearn_array_api_convert__ = converted  # type: ignore[attr-defined]
        # All that `AutoRequestMixin` does, which scikit-learn 1.9 lacks.
        cls._auto_request_sample_weight = True  # type: ignore[attr-defined]
    return cls
