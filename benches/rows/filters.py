"""A whole HDF5 dataset behind each filter: a smooth field with noise, or a detector's sparse counts."""

from __future__ import annotations

import bz2
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rows import Floor, Input, Row, Work
from rows.one_dataset import (
    COPY,
    FILE,
    NAME,
    Maker,
    by_h5py,
    by_hidefix,
    by_pyfive,
    dataset_input,
    decode_seconds,
    ours,
)

FRAME = (512, 512)


def field(count: int, random: np.random.Generator) -> Any:
    """Temperatures, kept to 1/64 of a degree."""
    time, y, x = (axis.astype("f4") for axis in np.ogrid[:count, : FRAME[0], : FRAME[1]])
    smooth = 280 + 15 * np.sin(y / 90 + time / 9) * np.cos(x / 70)
    return np.round((smooth + random.standard_normal(smooth.shape, "f4") / 8) * 64) / 64


def counts(count: int, random: np.random.Generator) -> Any:
    """Photons around a beam. Eight distinct frames repeat, which no filter can see."""
    y, x = np.ogrid[: FRAME[0], : FRAME[1]]
    rate = 0.3 + 300 / (1 + ((y - 256) ** 2 + (x - 256) ** 2) / 200)
    return np.resize(random.poisson(rate, (8, *FRAME)).astype("u2"), (count, *FRAME))


def plugin(name: str, **settings: Any) -> Callable[[], Any]:
    def options() -> Any:
        import hdf5plugin

        return getattr(hdf5plugin, name)(**settings)

    return options


def write_nbit(folder: Path, scale: float, random: np.random.Generator) -> None:
    import h5py

    values, datatype = counts(round(32 * scale), random), h5py.h5t.STD_U16LE.copy()
    datatype.set_precision(12)
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((1, *FRAME))
    plist.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File(folder / FILE, "w") as file:
        h5py.h5d.create(file.id, NAME.encode(), datatype, h5py.h5s.create_simple(values.shape), plist)
        file[NAME][...] = values


def row(
    name: str,
    data: tuple[Maker, int],
    options: Callable[[], Any] = dict,
    peers: dict[str, Work] | None = None,
    floor: Floor | None = None,
    **keywords: Any,
) -> Row:
    make, frames = data
    source = dataset_input(f"filter-{name}", frames, make, lambda: {"chunks": (1, *FRAME), **options(), **keywords})
    work = f"{frames} frames of {'float32' if make is field else 'uint16 counts'} in {name.replace('-', ' + ')}"
    return Row(source.name, work, source, ours, {"h5py": by_h5py, **(peers or {})}, floor)


def inflate_seconds(folder: Path) -> float:
    import deflate

    return decode_seconds(deflate.zlib_decompress, folder)


def zstd_seconds(folder: Path) -> float:
    from numcodecs import zstd

    return decode_seconds(lambda stored, _: zstd.decompress(stored), folder)


def lz4_seconds(folder: Path) -> float:
    """A chunk is one block after 16 bytes, and numcodecs wants the length before it."""
    from numcodecs import lz4

    return decode_seconds(lambda stored, length: lz4.decompress(length.to_bytes(4, "little") + stored[16:]), folder)


LIBDEFLATE = Floor("libdeflate and new memory", inflate_seconds)
ZSTD = Floor("libzstd and new memory", zstd_seconds)
LZ4 = Floor("liblz4 and new memory", lz4_seconds)
BZIP2 = Floor("libbz2 and new memory", partial(decode_seconds, lambda stored, _: bz2.decompress(stored)))
DEFLATERS = {"hidefix": by_hidefix, "pyfive": by_pyfive}

ROWS = [
    row("deflate", (field, 24), peers=DEFLATERS, floor=LIBDEFLATE, compression="gzip"),
    row("shuffle-deflate", (field, 32), peers=DEFLATERS, floor=LIBDEFLATE, compression="gzip", shuffle=True),
    row("fletcher32", (field, 48), floor=COPY, fletcher32=True),
    row("szip", (counts, 32), compression="szip"),
    row("shuffle-lzf", (field, 32), compression="lzf", shuffle=True),
    row("scaleoffset", (field, 24), scaleoffset=2),
    Row(
        "filter-nbit", "32 frames of 12-bit counts in n-bit", Input("filter-nbit", write_nbit), ours, {"h5py": by_h5py}
    ),
    row("shuffle-zstd", (field, 48), plugin("Zstd"), floor=ZSTD, shuffle=True),
    row("lz4", (counts, 96), plugin("LZ4"), floor=LZ4),
    row("bzip2", (counts, 8), plugin("BZip2"), floor=BZIP2),
    row("blosc-lz4", (field, 48), plugin("Blosc")),
    row("blosc-zstd-bitshuffle", (counts, 64), plugin("Blosc", cname="zstd", clevel=3, shuffle=2)),
    row("blosc2", (field, 48), plugin("Blosc2")),
    row("bitshuffle-lz4", (counts, 96), plugin("Bitshuffle")),
]
