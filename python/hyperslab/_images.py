"""Masks for virtual detectors, and pictures of results."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import ArgumentError
from ._frames import lengths, real
from ._packed import pack


def disk(sig_shape: Sequence[int], radius: float, center: Sequence[float] | None = None) -> NDArray[np.bool_]:
    """True for the pixels at most `radius` from `center`: (y, x), by default half of each side, rounded down."""
    return _native.ring(*_frame(sig_shape, center), None, real(radius, "radius"))


def ring(
    sig_shape: Sequence[int], inner: float, outer: float, center: Sequence[float] | None = None
) -> NDArray[np.bool_]:
    """The disk of radius `outer` without that of radius `inner`."""
    return _native.ring(*_frame(sig_shape, center), real(inner, "inner"), real(outer, "outer"))


def _frame(sig_shape: Sequence[int], center: Sequence[float] | None) -> tuple[list[int], list[float]]:
    shape = lengths(sig_shape, "sig_shape")
    point = [side // 2 for side in shape] if center is None else list(center) if np.iterable(center) else []
    if len(shape) != 2 or len(point) != 2:
        raise ArgumentError(f"a frame's shape and its centre have two numbers each, not {sig_shape} and {center}")
    return shape, [real(value, "center") for value in point]


def save_png(image: ArrayLike, path: str | os.PathLike[str], *, log: bool = False, colormap: str = "gray") -> None:
    """Saves a 2-D array as a picture. NaN is transparent, and a short third axis gives panels side by side.

    Args:
        image: Real numbers.
        path: The file to write. Its name ends in `.png`.
        log: Use a logarithmic scale, which suits diffraction patterns.
        colormap: `gray`, `viridis`, `inferno`, `magma`, `cividis` or `turbo`.
    """
    if isinstance(image, np.ma.MaskedArray):
        image = image.astype(float).filled(np.nan)
    _native.save_png(pack(image, "a picture"), os.fspath(path), log, colormap)
