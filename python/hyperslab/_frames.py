"""Checks of the paths, names, numbers and shapes that users give, and the layout of raw frames that these make up."""

import numbers
import operator
import os
from collections.abc import Iterable, Iterator, Set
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


def real(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise ArgumentError(f"{name} takes real numbers, not {value!r}")
    return float(value)


def flag(value: Any, name: str) -> bool:
    """Text is refused, because "false" would count as true."""
    if value is not None and not isinstance(value, (int, np.bool_, numbers.Integral)):
        raise ArgumentError(f"{name} takes True or False, not {value!r:.100}")
    return bool(value)


def word(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise ArgumentError(f"{name} takes a name as text, not {value!r:.100}")
    return value


def as_names(names: str | Iterable[str], name: str) -> list[str]:
    """One name is a list of one, and not of its letters."""
    return [
        word(one, name) for one in ([names] if isinstance(names, str) or not isinstance(names, Iterable) else names)
    ]


def path_text(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentError(f"expected a path or a URL, not {type(path).__name__}")
    return os.fsdecode(path)


def paths_of(source: Any) -> str | list[str]:
    """One path, or several in the order given."""
    if isinstance(source, str | bytes | os.PathLike) or not isinstance(source, Iterable):
        return path_text(source)
    return [path_text(path) for path in source]


def frame_paths(source: Any) -> str | list[str]:
    """`Path.glob` gives files in the file system's order, which would scramble a scan."""
    if isinstance(source, Iterator | Set):
        raise ArgumentError("a set or an iterator may come in any order; give a pattern, or a list in the order wanted")
    return paths_of(source)


def lengths(shape: Any, name: str) -> list[int]:
    if isinstance(shape, str):
        return _native.parse_shape(shape)
    return [whole(length, name) for length in (shape if np.iterable(shape) else [shape])]


def layout_of(dtype: DTypeLike, sig_shape: Shape, **gaps: int) -> Layout:
    try:
        # NumPy would take None for float64.
        code = np.dtype("none" if dtype is None else dtype).str
    except (TypeError, ValueError):
        raise ArgumentError(f"unknown data type {dtype!r}; examples are <u2, >f4 and uint8") from None
    return code, lengths(sig_shape, "sig_shape"), [whole(length, name) for name, length in gaps.items()]
