"""A user's parameters, an array or a dict of arrays, as one flat vector."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

from skscore._core.data.arrays import Array, Floats


class Layout(NamedTuple):
    """Where each array lies in the vector; a lone array has no `keys`."""

    keys: tuple[Any, ...] | None
    shapes: tuple[tuple[int, ...], ...]

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes))

    def unflatten(self, vector: Array) -> Any:
        arrays, start = [], 0
        for shape in self.shapes:
            arrays.append(vector[start : start + prod(shape)].reshape(shape))
            start += prod(shape)
        return (
            arrays[0]
            if self.keys is None
            else dict(zip(self.keys, arrays, strict=True))
        )

    def names(self) -> list[str]:
        """Name each entry of the vector as the user's code would."""
        stems = (
            ["params"]
            if self.keys is None
            else [f"params[{key!r}]" for key in self.keys]
        )
        return [
            stem + (str(list(index)) if index else "")
            for stem, shape in zip(stems, self.shapes, strict=True)
            for index in np.ndindex(shape)
        ]


def flatten(params: Any) -> tuple[Floats, Layout]:
    """Return the parameters as one float64 vector, and its layout."""
    keys = tuple(params) if isinstance(params, Mapping) else None
    arrays = [
        np.asarray(a, dtype=np.float64)
        for a in ([params] if keys is None else params.values())
    ]
    vector = np.concatenate([[], *(array.ravel() for array in arrays)])
    return vector, Layout(keys, tuple(array.shape for array in arrays))
