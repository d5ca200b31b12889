"""The few array operations that every kernel needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias
from weakref import ref

import numpy as np
from numpy.typing import NDArray

# Data, or a block of it, in whichever array library the user holds it.
Array: TypeAlias = Any
# A small NumPy array: parameters, moments, gradients.
Floats: TypeAlias = NDArray[Any]

# During a pass on a device: the copies there of NumPy arrays that are still alive.
_uploads: ContextVar[dict[Any, Any] | None] = ContextVar("uploads", default=None)


def is_dask(array: Any) -> bool:
    """Say whether `array` is a Dask array, without importing Dask."""
    return type(array).__module__.startswith("dask.array")


def is_stored(array: Any) -> bool:
    """Say whether `array` is in a file of h5py or Zarr, and is read when sliced."""
    library = type(array).__module__.partition(".")[0]
    return library in ("h5py", "zarr") and hasattr(array, "chunks")


def is_remote(array: Any) -> bool:
    """Say whether it is costly to fetch scattered rows of `array`."""
    return is_dask(array) or is_stored(array)


def unmasked(array: Array) -> Array:
    """Return a masked array as a plain one, if it hides nothing."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if np.ma.is_masked(array):
        raise ValueError("Input X has masked values. Fill them, or leave them out.")
    return array.data


def namespace(array: Array) -> Any:
    """Return the module whose functions work on `array`, or on its chunks."""
    if isinstance(array, np.ndarray | np.generic) or is_remote(array):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def like(values: Array, block: Array) -> Array:
    """Return `values` with the type and on the device of `block`."""
    if isinstance(block, np.ndarray):
        return np.asarray(values, dtype=block.dtype)
    xp, kept = namespace(block), _uploads.get()
    if not isinstance(values, np.ndarray):
        return xp.asarray(values, dtype=block.dtype, device=block.device)
    # Views such as a transpose are made anew for each block, so go by their memory.
    key = values.ctypes.data, values.shape, values.strides, block.dtype
    if kept and key in kept:
        return kept[key][0]
    own = np.array(values, dtype=float_type(block), order="C")
    moved = xp.asarray(own, dtype=block.dtype, device=block.device)
    if kept is not None:
        owner = values.base if isinstance(values.base, np.ndarray) else values
        kept[key] = moved, ref(owner, lambda _: kept.pop(key))
    return moved


@contextmanager
def uploading_once() -> Iterator[None]:
    """Let `like` reuse its copies on a device, while no parameter changes."""
    kept: dict[Any, Any] = {}
    token = _uploads.set(kept)
    try:
        yield
    finally:
        _uploads.reset(token)
        kept.clear()


def to_device(values: Array, marker: Array) -> Array:
    """Return a NumPy array in the library and on the device of `marker`."""
    return namespace(marker).asarray(np.array(values, order="C"), device=marker.device)


def to_numpy(array: Array) -> NDArray[Any]:
    """Return a small array as a NumPy one."""
    if is_dask(array):
        array = array.compute()
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    if hasattr(array, "cpu"):  # PyTorch
        array = array.detach().cpu()
        return (array.float() if "bfloat16" in str(array.dtype) else array).numpy()
    if hasattr(array, "get"):  # CuPy
        return array.get()
    xp = namespace(array)
    host = xp.__array_namespace_info__().default_device()
    return np.from_dlpack(xp.asarray(array, device=host))


def float_type(array: Array) -> str:
    """Name the type of results: float32 stays, and all else becomes float64."""
    return "float32" if array.dtype == namespace(array).float32 else "float64"


def as_float(block: Array, dtype: str | None = None) -> Array:
    """Cast to `dtype`, which by default is `float_type`."""
    xp = namespace(block)
    return xp.astype(block, getattr(xp, dtype or float_type(block)), copy=False)


def project(block: Array, filters: Array) -> Array:
    """Return ``block @ filters.T``, stored column by column.

    Per-component sums and scalings then run along contiguous memory, which is
    several times faster when components are few.
    """
    return (like(filters, block) @ block.T).T


def column_sums(block: Array, weight: Array = None) -> Array:
    """Sum over rows as a matrix product, which is faster than `sum`."""
    if weight is None:
        xp = namespace(block)
        weight = xp.ones(block.shape[0], dtype=block.dtype, device=block.device)
    return weight @ block


def weighted(block: Array, weight: Array) -> Array:
    """Multiply each row by its weight, if there are any."""
    return block if weight is None else block * weight[:, None]


def column_dots(a: Array, b: Array) -> Array:
    """Sum ``a * b`` over rows without forming the product."""
    return namespace(a).vecdot(a.T, b.T)


def squared_lengths(block: Array) -> Array:
    """Return the squared length of each row."""
    if isinstance(block, np.ndarray) and block.strides[-1] != block.itemsize:
        # On a data frame's layout, `vecdot` takes ten times as long.
        return np.einsum("...i,...i->...", block, block)
    return namespace(block).vecdot(block, block)


def unit_rows(matrix: Floats) -> Floats:
    """Scale each row to unit length."""
    return matrix / np.sqrt(np.vecdot(matrix, matrix))[:, None]


def leading_signs(columns: Floats) -> Floats:
    """Return the signs that make the largest entry of each column positive."""
    size = np.abs(columns)
    # The first of nearly equal entries wins, so that rounding cannot decide.
    leader = np.argmax(size >= (1 - 1e-6) * size.max(axis=0), axis=0)
    return np.where(columns[leader, np.arange(columns.shape[1])] < 0, -1.0, 1.0)


def inverse_root(matrix: Floats) -> Floats:
    """Return the inverse square root of a symmetric matrix, kept finite."""
    values, vectors = np.linalg.eigh(matrix)
    floor = max(1e-12 * values[-1], 1e-60)
    return (vectors / np.sqrt(np.maximum(values, floor))) @ vectors.T


def multiply_into(out: Array, a: Array, b: Array) -> None:
    """Store ``a * b`` in `out`, in NumPy without a temporary."""
    if isinstance(out, np.ndarray):
        np.multiply(a, b, out=out)
    else:
        out[...] = a * b
