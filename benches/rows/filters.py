"""A whole HDF5 dataset behind each filter: a smooth field with noise, or a detector's sparse counts."""

from __future__ import annotations

import bz2
import ctypes
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rows import Floor, Input, Row, Work
from rows._arrays import FILE
from rows._one_dataset import (
    COPY,
    NAME,
    Maker,
    by_h5py,
    by_hidefix,
    by_pyfive,
    dataset_input,
    decode_seconds,
    h5py_dataset,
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


def inflate(stored: np.ndarray, output: np.ndarray) -> None:
    """The package itself would decode to memory of its own."""
    library = libdeflate()
    state = ctypes.c_void_p(library.libdeflate_alloc_decompressor())
    sizes = ctypes.c_size_t(stored.size), ctypes.c_size_t(output.size)
    assert library.libdeflate_zlib_decompress(state, stored.ctypes, sizes[0], output.ctypes, sizes[1], None) == 0
    library.libdeflate_free_decompressor(state)


@cache
def libdeflate() -> ctypes.CDLL:
    from deflate import _deflate

    library = ctypes.CDLL(_deflate.__file__)
    library.libdeflate_alloc_decompressor.restype = ctypes.c_void_p
    return library


def decode_lz4(stored: np.ndarray, output: np.ndarray) -> None:
    """A chunk is one block after 16 bytes, and numcodecs wants the decoded length just before it."""
    from numcodecs import lz4

    stored[12:16].view("<u4")[0] = output.size
    lz4.decompress(stored[12:], output)


def decode_blosc(stored: np.ndarray, output: np.ndarray) -> None:
    from numcodecs import blosc

    blosc.decompress(stored, output)


def decode_bzip2(stored: np.ndarray, output: np.ndarray) -> None:
    output[:] = np.frombuffer(bz2.decompress(stored.data), "u1")


def szip_seconds(folder: Path) -> float:
    """With the libaec that h5py has loaded. A chunk starts with four bytes for its length."""
    import h5py

    decompress, dataset = ctypes.CDLL(h5py.h5z.__file__).SZ_BufftoBuffDecompress, h5py_dataset(folder)
    options, block, bits, scanline = dataset.id.get_create_plist().get_filter(0)[2]
    settings = (ctypes.c_int * 4)(options, bits, block, scanline)

    def decode(stored: np.ndarray, output: np.ndarray) -> None:
        room = ctypes.byref(ctypes.c_size_t(output.size))
        assert decompress(output.ctypes, room, stored[4:].ctypes, ctypes.c_size_t(stored.size - 4), settings) == 0

    return decode_seconds(decode, folder)


SZIP = Floor("libaec into new memory", szip_seconds)
LIBDEFLATE = Floor("libdeflate into new memory", partial(decode_seconds, inflate))
LZ4 = Floor("liblz4 into new memory", partial(decode_seconds, decode_lz4))
BLOSC = Floor("libblosc into new memory", partial(decode_seconds, decode_blosc))
BZIP2 = Floor("libbz2 into new memory", partial(decode_seconds, decode_bzip2))
DEFLATERS = {"hidefix": by_hidefix, "pyfive": by_pyfive}

ROWS = [
    row("deflate", (field, 24), peers=DEFLATERS, floor=LIBDEFLATE, compression="gzip"),
    row("shuffle-deflate", (field, 32), peers=DEFLATERS, floor=LIBDEFLATE, compression="gzip", shuffle=True),
    row("fletcher32", (field, 48), floor=COPY, fletcher32=True),
    row("szip", (counts, 32), floor=SZIP, compression="szip"),
    row("shuffle-lzf", (field, 32), compression="lzf", shuffle=True),
    row("scaleoffset", (field, 24), scaleoffset=2),
    Row(
        "filter-nbit", "32 frames of 12-bit counts in n-bit", Input("filter-nbit", write_nbit), ours, {"h5py": by_h5py}
    ),
    row("shuffle-zstd", (field, 48), plugin("Zstd"), shuffle=True),
    row("lz4", (counts, 96), plugin("LZ4"), floor=LZ4),
    row("bzip2", (counts, 8), plugin("BZip2"), floor=BZIP2),
    row("blosc-lz4", (field, 48), plugin("Blosc"), floor=BLOSC),
    row("blosc-zstd-bitshuffle", (counts, 64), plugin("Blosc", cname="zstd", clevel=3, shuffle=2)),
    row("blosc2", (field, 48), plugin("Blosc2"), floor=COPY),
    row("bitshuffle-lz4", (counts, 96), plugin("Bitshuffle"), floor=COPY),
]
