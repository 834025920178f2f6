"""What `Array.reduce` computes. Several of these share one pass over the data.

>>> from hyperslab.reductions import ApplyMasks, CenterOfMass, Sum
>>> pattern, images, centers = scan.reduce(Sum(axis=(0, 1)), ApplyMasks(masks), CenterOfMass())
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import BadAxisError, DataWarning
from ._frames import real, whole
from ._packed import Packed, pack

__all__ = ["ApplyMasks", "Axes", "CenterOfMass", "Max", "Mean", "Min", "Reduction", "Std", "Sum"]

Axes = SupportsIndex | Sequence[SupportsIndex] | None
# A reduction as the engine takes it: its name, its axes, its `ddof` and its masks.
_Wanted = tuple[str, list[int] | None, float, Packed | None]


class Reduction:
    """The base of the classes here."""

    def _wanted(self, shape: tuple[int, ...]) -> _Wanted:
        raise NotImplementedError

    def _finish(self, result: NDArray[Any], shape: tuple[int, ...]) -> Any:
        return result


@dataclass(frozen=True)
class _Statistic(Reduction):
    _name: ClassVar[str]

    axis: Axes = None
    keepdims: bool = False

    def _axes(self, rank: int) -> list[int] | None:
        if self.axis is None:
            return None
        given: Any = self.axis
        axes = [whole(axis, "axis", least=-(2**63)) for axis in (given if np.iterable(given) else [given])]
        if not all(-rank <= axis < rank for axis in axes):
            raise BadAxisError(f"axis {self.axis} is out of bounds for an array of {rank} dimensions")
        return axes

    def _wanted(self, shape: tuple[int, ...]) -> _Wanted:
        return self._name, self._axes(len(shape)), real(getattr(self, "ddof", 0), "ddof"), None

    def _finish(self, result: NDArray[Any], shape: tuple[int, ...]) -> Any:
        if self.keepdims:
            axes = self._axes(len(shape))
            result = np.expand_dims(result, tuple(range(len(shape)) if axes is None else axes))
        return result[()]


class Sum(_Statistic):
    """See `Array.sum`."""

    _name = "sum"


class Mean(_Statistic):
    """See `Array.mean`."""

    _name = "mean"


class Min(_Statistic):
    """See `Array.min`."""

    _name = "min"


class Max(_Statistic):
    """See `Array.max`."""

    _name = "max"


@dataclass(frozen=True)
class Std(_Statistic):
    """See `Array.std`."""

    _name = "std"

    ddof: float = 0


class ApplyMasks(Reduction):
    """See `Array.apply_masks`."""

    def __init__(self, masks: ArrayLike) -> None:
        self._masks = pack(masks, "masks")

    def _is_one(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 4 and self._masks[1] == shape[2:]

    def _wanted(self, shape: tuple[int, ...]) -> _Wanted:
        code, masks_shape, data = self._masks
        if len(shape) > 2 and masks_shape == shape[-2:] and not self._is_one(shape):
            note = f"masks of shape {masks_shape} are {masks_shape[0]} masks for the last axis; one mask is mask[None]"
            warnings.warn(note, DataWarning, stacklevel=4)
        return "masks", None, 0, (code, (1, *masks_shape) if self._is_one(shape) else masks_shape, data)

    def _finish(self, result: NDArray[Any], shape: tuple[int, ...]) -> Any:
        return result[..., 0] if self._is_one(shape) else result


class CenterOfMass(Reduction):
    """See `Array.center_of_mass`."""

    def __init__(self, mask: ArrayLike | None = None) -> None:
        self._mask = None if mask is None else pack(mask, "the mask")

    def _wanted(self, shape: tuple[int, ...]) -> _Wanted:
        return "com", None, 0, self._mask
