"""The reductions of `Array`. Their classes are imported on first use, because they take milliseconds to define."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError
from ._frames import flag
from ._node import Node
from ._packed import pack

if TYPE_CHECKING:
    from .reductions import Axes, Reduction


class Options(TypedDict):
    """The keywords of `Array.reduce`, which every reduction takes."""

    where: NotRequired[ArrayLike | None]
    dark: NotRequired[ArrayLike | None]
    gain: NotRequired[ArrayLike | None]
    raw: NotRequired[bool]
    client: NotRequired[Any]


class Reducible(Node[_native.Array]):
    """Reductions read each block once, on all cores, in memory that does not grow with the array.

    `dtype`, `out` and `keepdims` are there for NumPy, so that `np.sum(a)` does not load `a`. `dtype` only converts
    the result.
    """

    def reduce(
        self,
        *reductions: Reduction,
        where: ArrayLike | None = None,
        dark: ArrayLike | None = None,
        gain: ArrayLike | None = None,
        raw: bool = False,
        client: Any = None,
    ) -> tuple[Any, ...]:
        """Computes several reductions in one pass, and returns their results in order.

        Args:
            reductions: Instances of the classes in `hyperslab.reductions`.
            where: Booleans over the leading axes. Other frames are not read, and results for them are NaN.
            dark: Subtracted from each frame. It has the shape of the last axes.
            gain: Multiplies each frame after that.
            raw: Take stored values. Otherwise `_FillValue` and `missing_value` are skipped, and `scale_factor` and
                `add_offset` are applied.
            client: A `distributed.Client`, whose workers share the work.
        """
        from .reductions import Reduction

        if not all(isinstance(reduction, Reduction) for reduction in reductions):
            raise ArgumentError("reduce takes instances of the classes in hyperslab.reductions, such as Sum(axis=0)")
        shape, raw = self._handle.shape or (), flag(raw, "raw")
        given = {"where": None if where is True else where, "dark": dark, "gain": gain}
        packed = [None if value is None else pack(value, name) for name, value in given.items()]
        wanted = [reduction._wanted(shape) for reduction in reductions]
        if client is None:
            results = _native.reduce(self._handle, wanted, packed, raw, os.environ.get("HYPERSLAB_SIMD") or None)
        else:
            from ._dask.reduce import Job

            results = Job(self, wanted, packed, raw).run(client)
        return tuple(reduction._finish(result, shape) for reduction, result in zip(reductions, results, strict=True))

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: NDArray[Any] | None = None,
        keepdims: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """The sum over some axes, or over all. It is exact for integers, in 64 bits. `reduce` has the options."""
        from .reductions import Sum

        return self._statistic(Sum(axis, keepdims), dtype, out, options)

    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: NDArray[Any] | None = None,
        keepdims: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """The mean over some axes, or over all. `reduce` has the options."""
        from .reductions import Mean

        return self._statistic(Mean(axis, keepdims), dtype, out, options)

    def min(
        self, axis: Axes = None, out: NDArray[Any] | None = None, keepdims: bool = False, **options: Unpack[Options]
    ) -> Any:
        """The least value along some axes, or of all. `reduce` has the options."""
        from .reductions import Min

        return self._statistic(Min(axis, keepdims), None, out, options)

    def max(
        self, axis: Axes = None, out: NDArray[Any] | None = None, keepdims: bool = False, **options: Unpack[Options]
    ) -> Any:
        """The greatest value along some axes, or of all. `reduce` has the options."""
        from .reductions import Max

        return self._statistic(Max(axis, keepdims), None, out, options)

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: NDArray[Any] | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """The standard deviation over some axes, or over all, dividing by n - `ddof`. `reduce` has the options."""
        from .reductions import Std

        return self._statistic(Std(axis, keepdims, ddof), dtype, out, options)

    def apply_masks(
        self,
        masks: ArrayLike,
        where: ArrayLike | None = None,
        *,
        dark: ArrayLike | None = None,
        gain: ArrayLike | None = None,
        raw: bool = False,
        client: Any = None,
    ) -> NDArray[np.float64]:
        """The sum of each frame times each mask: masks of shape `(k, *sig_shape)` give `(*nav_shape, k)`.

        On a 4-D array, one mask of a frame's shape gives one image. Pixels whose weight is zero are passed over.
        `reduce` has the options.
        """
        from .reductions import ApplyMasks

        return np.asarray(self.reduce(ApplyMasks(masks), where=where, dark=dark, gain=gain, raw=raw, client=client)[0])

    def center_of_mass(
        self,
        mask: ArrayLike | None = None,
        where: ArrayLike | None = None,
        *,
        dark: ArrayLike | None = None,
        gain: ArrayLike | None = None,
        raw: bool = False,
        client: Any = None,
    ) -> NDArray[np.float64]:
        """The centre of mass of each frame times `mask`, in pixels: `(*nav_shape, 2)`, y then x.

        It is NaN for an empty frame. `reduce` has the options.
        """
        from .reductions import CenterOfMass

        return np.asarray(self.reduce(CenterOfMass(mask), where=where, dark=dark, gain=gain, raw=raw, client=client)[0])

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        """NumPy's functions broadcast `where` from the last axes, whereas our methods apply it to the first."""
        if keywords.get("where", True) is not True and arguments and arguments[0] is self:
            keywords = keywords | {"where": np.broadcast_to(keywords["where"], self._handle.shape or ())}
        return getattr(function, "_implementation", function)(*arguments, **keywords)

    def _statistic(self, wanted: Reduction, dtype: DTypeLike | None, out: NDArray[Any] | None, options: Options) -> Any:
        (result,) = self.reduce(wanted, **options)
        if dtype is not None:
            result = result.astype(dtype)
        if out is None:
            return result
        np.copyto(out, result)
        return out
