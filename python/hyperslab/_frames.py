"""The arguments that describe detector frames."""

import operator
import os
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._errors import ArgumentError

PathOrUrl = str | os.PathLike[str]
Sources = PathOrUrl | Iterable[PathOrUrl]
Shape = SupportsIndex | Iterable[SupportsIndex] | str
# The type's code, the frame's shape, and the bytes of file header, frame header, frame footer and file footer.
Layout = tuple[str, list[int], list[int]]


def whole(value: Any, name: str, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} takes whole numbers, not {value!r}") from None
    if not least <= number < 2**63:
        raise ArgumentError(f"{name} cannot be {number}")
    return number


def lengths(shape: Any, name: str) -> list[int]:
    if isinstance(shape, str):
        return _native.parse_shape(shape)
    return [whole(length, name) for length in (shape if np.iterable(shape) else [shape])]


def layout_of(dtype: DTypeLike, sig_shape: Shape, **gaps: int) -> Layout:
    try:
        code = np.dtype(dtype).str
    except (TypeError, ValueError):
        raise ArgumentError(f"unknown data type {dtype!r}; examples are <u2, >f4 and uint8") from None
    return code, lengths(sig_shape, "sig_shape"), [whole(length, name) for name, length in gaps.items()]
