"""The rows of the wide table. Each module of this package has a list of them, `ROWS`.

Programs are imported inside the functions that use them, because no environment has all.
"""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[Path], Any]


@dataclass(frozen=True)
class Input:
    """Files that rows share. `write(folder, scale, random)` makes them, in the environment of the first such row."""

    name: str
    write: Callable[[Path, float, np.random.Generator], object]


@dataclass(frozen=True)
class Floor:
    """What the codec, the memory, the disk or the interpreter alone needs for a row. `seconds` measures that."""

    what: str
    seconds: Callable[[Path], float]


@dataclass(frozen=True)
class Row:
    """One piece of work. Every function gets the input's folder, and opens what it needs from there."""

    name: str
    work: str
    input: Input
    ours: Work
    peers: Mapping[str, Work]
    floor: Floor | None = None
    through: str = "Python"  # or xarray, command, Rust
    check: Callable[[Any, Any], object] = np.testing.assert_equal  # of our result and a peer's; raises if they differ
    before: Work | None = None  # runs before each timed run, untimed
    environment: str = "main"


def all_rows() -> dict[str, Row]:
    modules = [importlib.import_module(f"rows.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {row.name: row for module in modules for row in getattr(module, "ROWS", [])}
