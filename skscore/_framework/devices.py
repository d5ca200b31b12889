"""Keep fitted arrays on the data's device, under scikit-learn's array API dispatch.

Small matrices are worked on in NumPy. So each method runs on a NumPy view of the
estimator, and only its kernels meet the device.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from sklearn import get_config

from skscore._core.data.arrays import Array, is_dask, namespace, to_device, to_numpy
from skscore._framework.extras import require

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _on_device(value: Any) -> bool:
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)


def device_marker(X: Any) -> Array | None:
    """Return an empty array beside `X`, if dispatch is to keep the work there."""
    if not (_on_device(X) and get_config()["array_api_dispatch"]) or is_dask(X):
        return None
    require("array_api_compat", "array-api")
    return namespace(X).empty(0, device=X.device)


def move_state(estimator: Any, marker: Array | None) -> None:
    """Move the fitted arrays beside `marker`, or back to NumPy for None."""
    if marker is None:
        vars(estimator).pop("_device", None)
        if not any(map(_on_device, vars(estimator).values())):
            return
    parameters = estimator.get_params(deep=False)
    for name, value in list(vars(estimator).items()):
        if name in parameters:
            continue
        if marker is None and _on_device(value):
            setattr(estimator, name, to_numpy(value))
        elif (
            marker is not None
            and isinstance(value, np.ndarray)
            and value.dtype.kind == "f"
        ):
            setattr(estimator, name, to_device(value, marker))
    if marker is not None:
        estimator._device = marker


def on_host(estimator: Any) -> Any:
    """Return a copy of any estimator, with its fitted arrays in NumPy."""
    host = copy(estimator)
    move_state(host, None)
    return host


def converted(estimator: Any, converter: Callable[[Array], Array]) -> Any:
    """Return a copy that lives where `converter` puts arrays."""
    moved, marker = on_host(estimator), converter(np.empty(0))
    move_state(moved, marker if _on_device(marker) else None)
    return moved


@contextmanager
def full_precision(marker: Array) -> Iterator[None]:
    """Keep PyTorch from multiplying float32 as TF32 or bfloat16.

    Whitening would amplify their rounding, which is in the third digit.
    """
    with ExitStack() as stack:
        if hasattr(marker, "requires_grad"):
            torch = sys.modules["torch"]
            stack.enter_context(torch.autocast(marker.device.type, enabled=False))
            for backend in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
                stack.callback(
                    setattr, backend, "fp32_precision", backend.fp32_precision
                )
                backend.fp32_precision = "ieee"
        yield


def hosted(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run a fitted estimator's method, whose first argument is X or a count."""

    @wraps(method)
    def run(*args: Any, **kwargs: Any) -> Any:
        estimator, *rest = args
        fitted, X = (
            getattr(estimator, "_device", None),
            rest[0] if rest else kwargs.get("X"),
        )
        given = device_marker(X)
        if fitted is None and given is None:
            return method(*args, **kwargs)
        places = [(type(a), getattr(a, "device", None)) for a in (fitted, given)]
        checked = get_config()["array_api_dispatch"] and hasattr(
            estimator, "n_features_in_"
        )
        if checked and np.ndim(getattr(X, "shape", 0)) and places[0] != places[1]:
            raise ValueError(
                f"Inputs passed to {type(estimator).__name__}.{method.__name__}() must "
                "use the same namespace and the same device as those passed to fit()."
            )
        with full_precision(given):
            result = method(on_host(estimator), *rest, **kwargs)
        drawn = method.__name__ == "sample" and fitted is not None
        return to_device(result, fitted) if drawn else result

    return run
