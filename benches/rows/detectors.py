"""Detector frames of other sizes, types and formats than those of the named cases."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rows import Input, Row

SMALL = (16, 16)


def write_small(folder: Path, scale: float, random: np.random.Generator) -> None:
    random.integers(0, 200, (round(1e6 * scale), *SMALL), "u1").tofile(folder / "scan.raw")


def ours_small(folder: Path) -> np.ndarray:
    import hyperslab

    return hyperslab.open_raw(folder / "scan.raw", dtype="u1", sig_shape=SMALL).sum(axis=0)


def numpy_small(folder: Path) -> np.ndarray:
    return np.memmap(folder / "scan.raw", "u1", "r").reshape(-1, *SMALL).sum(axis=0, dtype="u4")


ROWS = [
    Row(
        "frames-small-sum",
        "The sum of a million frames of 16 x 16 bytes",
        Input("frames-small", write_small),
        ours_small,
        {"NumPy": numpy_small},
    ),
]
