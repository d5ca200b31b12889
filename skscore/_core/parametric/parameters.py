"""A user's parameters, any pytree of arrays, as one flat vector."""

from collections.abc import Mapping
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np

from skscore._core.data.arrays import Array, Floats


class Layout(NamedTuple):
    """Where each array lies in the vector: in the order of JAX's `ravel_pytree`.

    That function itself would compile a program for each shape, and return float32.
    """

    tree: Any
    shapes: tuple[tuple[int, ...], ...]
    keys: tuple[Any, ...] | None  # of a dict, in the user's order, which JAX forgets

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes))

    def unflatten(self, vector: Array) -> Any:
        arrays, start = [], 0
        for shape in self.shapes:
            arrays.append(vector[start : start + prod(shape)].reshape(shape))
            start += prod(shape)
        params = self.tree.unflatten(arrays)
        return params if self.keys is None else {key: params[key] for key in self.keys}

    def names(self) -> list[str]:
        """Name each entry of the vector as the user's code would."""
        places = self.tree.unflatten(range(len(self.shapes)))
        return [
            f"params{jax.tree_util.keystr(path)}{list(index) or ''}"
            for path, place in jax.tree.leaves_with_path(places)
            for index in np.ndindex(self.shapes[place])
        ]


def _is_array(node: Any) -> bool:
    """Say whether a list, or a tuple that holds no arrays, spells out one array."""
    if type(node) is list or (
        type(node) is tuple and not any(getattr(item, "ndim", 0) for item in node)
    ):
        with suppress(TypeError, ValueError):
            return np.asarray(node).dtype.kind in "biuf" and not any(
                hasattr(item, "_fields") for item in node
            )
    return False


def flatten(params: Any) -> tuple[Floats, Layout]:
    """Return the parameters as one float64 vector, and its layout."""
    if isinstance(params, Mapping) and jax.tree_util.all_leaves([params]):
        params = dict(params)
    leaves, tree = jax.tree.flatten(params, is_leaf=_is_array)
    arrays = [np.asarray(leaf, dtype=np.float64) for leaf in leaves]
    vector = np.concatenate([[], *(array.ravel() for array in arrays)])
    keys = tuple(params) if type(params) is dict else None
    return vector, Layout(tree, tuple(array.shape for array in arrays), keys)
