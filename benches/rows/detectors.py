"""Detector frames of other sizes, types and formats than those of the named cases, and other reductions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import make_frames
import numpy as np
from limits import on_cores

from rows import Floor, Input, Row

close = partial(np.testing.assert_allclose, rtol=1e-4, atol=0.5)  # peers add in single precision


def read_seconds(folder: Path) -> float:
    """Copying every file out of the page cache, a little at a time."""
    buffer, share = bytearray(256 << 10), 8 << 20

    def read(piece: tuple[Path, int]) -> None:
        with piece[0].open("rb", buffering=0) as file:
            for offset in range(piece[1], piece[1] + share, len(buffer)):
                if os.preadv(file.fileno(), [buffer], offset) < len(buffer):
                    break

    return on_cores(read, [(path, at) for path in folder.iterdir() for at in range(0, path.stat().st_size, share)])


READING = Floor("reading the files", read_seconds)


def scan_of(frames: int, scale: float, random: np.random.Generator, **layout: Any) -> make_frames.Scan:
    return make_frames.Scan((max(round(frames * scale / 50), 1), 50), seed=int(random.integers(1000)), **layout)


def raw_input(name: str, frames: int, sig: tuple[int, int], dtype: str) -> tuple[Input, Callable[..., Any]]:
    """The input, and a function that opens it with hyperslab or, if told to, maps it with NumPy."""

    def write(folder: Path, scale: float, random: np.random.Generator) -> None:
        counts = random.integers(0, 40, (round(frames * scale), *sig), "u1")
        counts.astype(dtype, copy=False).tofile(folder / "scan.raw")

    def open_it(folder: Path, mapped: bool = False) -> Any:
        if mapped:
            return np.asarray(np.memmap(folder / "scan.raw", dtype, "r")).reshape(-1, *sig)
        import hyperslab

        return hyperslab.open_raw(folder / "scan.raw", dtype=dtype, sig_shape=sig)

    return Input(name, write), open_it


SMALL, small = raw_input("frames-small", 1_000_000, (16, 16), "u1")
ODD, odd = raw_input("frames-odd", 1_000, (515, 515), "<u2")
FLOAT, floats = raw_input("frames-float", 6_000, (128, 128), "<f4")


@cache
def weights(count: int, sig: tuple[int, ...]) -> np.ndarray:
    return np.random.default_rng(0).random((count, *sig), "f4")


@cache
def signed(count: int, sig: tuple[int, ...]) -> np.ndarray:
    return weights(count, sig) - 0.25


@cache
def detectors(sig: tuple[int, ...]) -> np.ndarray:
    """Bright field and annular dark field."""
    distance = np.hypot(*(np.indices(sig) - sig[0] // 2)) / sig[0]
    return np.stack([distance <= 0.1, (distance > 0.15) & (distance <= 0.4)])


@cache
def moments(sig: tuple[int, ...]) -> np.ndarray:
    return np.stack([np.ones(sig), *np.indices(sig)])


def blocks(frames: np.ndarray, pixels: int = 1 << 21) -> Iterator[np.ndarray]:
    step = max(pixels // frames[0].size, 1)
    return (frames[start : start + step] for start in range(0, len(frames), step))


def products(frames: np.ndarray, masks: np.ndarray, pixels: int = 1 << 21) -> np.ndarray:
    flat = masks.reshape(len(masks), -1).astype("f4").T
    return np.concatenate([b.reshape(len(b), -1).astype("f4", copy=False) @ flat for b in blocks(frames, pixels)])


def centers(frames: np.ndarray, pixels: int) -> np.ndarray:
    sums = products(frames, moments(frames.shape[1:]), pixels)
    return sums[:, 1:] / sums[:, :1]


def by_blocks(work: Callable[[np.ndarray, int], Any], open_it: Callable[..., Any]) -> dict[str, Any]:
    """NumPy with blocks that fit a core's own cache, and with those that fit the shared one."""

    def run(folder: Path, pixels: int) -> Any:
        return work(open_it(folder, mapped=True), pixels)

    return {"NumPy, small blocks": partial(run, pixels=1 << 18), "NumPy": partial(run, pixels=1 << 22)}


def deviation(frames: np.ndarray, pixels: int) -> np.ndarray:
    sums, squares = np.zeros((2, *frames.shape[1:]), "f8")
    for block in blocks(frames, pixels):
        values = block.astype("f4", copy=False)
        sums += values.sum(axis=0)
        squares += np.einsum("ijk,ijk->jk", values, values)
    return np.sqrt(squares / len(frames) - (sums / len(frames)) ** 2)


def corrected_max(frames: np.ndarray, pixels: int) -> np.ndarray:
    dark, gain = weights(2, frames.shape[1:])
    return np.concatenate([((block - dark) * gain).max(axis=(1, 2)) for block in blocks(frames, pixels)])


def ours_corrected_max(folder: Path) -> np.ndarray:
    dark, gain = weights(2, (515, 515))
    return odd(folder).max(axis=(1, 2), dark=dark, gain=gain)


def write_packed(folder: Path, scale: float, random: np.random.Generator, depth: int, frames: int) -> None:
    """Merlin's RAW mode, which differs from the plain one in the header's type and depth."""
    scan = scan_of(frames, scale, random)
    make_frames.write_mib(replace(scan, sig=(1, 1)), folder)
    with (folder / "scan.mib").open("wb") as out:
        for index in range(scan.count):
            header = make_frames.mib_frame_header(scan, index).replace(b"U16", b"R64")
            words = random.integers(0, 256 if depth == 1 else 16, 8192 * (1 if depth == 1 else 16), "u1")
            out.write(header.replace(b"ns,12,", f"ns,{depth:02},".encode()) + words.tobytes())


def merlin(folder: Path) -> Any:
    import hyperslab

    return hyperslab.open(folder / "scan.hdr")


@cache
def libertem_context() -> Any:
    from libertem.api import Context

    return Context.make_with("inline")


def libertem_sum(folder: Path) -> np.ndarray:
    from libertem.io.dataset.base import BufferedBackend
    from libertem.udf.sum import SumUDF

    # Its default back end fails on 1-bit frames.
    scan = libertem_context().load("mib", path=str(folder / "scan.hdr"), io_backend=BufferedBackend())
    return libertem_context().run_udf(scan, SumUDF())["intensity"].data


def numpy_bits_sum(folder: Path) -> np.ndarray:
    words = np.memmap(folder / "scan.mib", [("header", "u1", 384), ("words", "u1", 8192)], "r")["words"]
    total = np.zeros(65536, "u4")
    for start in range(0, len(words), 16):
        total += np.unpackbits(words[start : start + 16], axis=1, bitorder="little").sum(axis=0, dtype="u1")
    return total.reshape(-1, 8, 8)[:, ::-1].reshape(256, 256)


def numpy_words_sum(folder: Path) -> np.ndarray:
    words = np.memmap(folder / "scan.mib", [("header", "u1", 384), ("words", ">u2", 65536)], "r")["words"]
    return np.asarray(words).sum(axis=0, dtype="u4").reshape(-1, 4)[:, ::-1].reshape(256, 256)


def packed_row(depth: int, frames: int, numpy_sum: Callable[[Path], np.ndarray]) -> Row:
    return Row(
        f"frames-packed-{depth}",
        f"The sum of {frames:,} Merlin frames in packed {depth}-bit mode",
        Input(f"frames-packed-{depth}", partial(write_packed, depth=depth, frames=frames)),
        lambda folder: merlin(folder).sum(axis=(0, 1)),
        {"NumPy": numpy_sum, "LiberTEM": libertem_sum},
        environment="frames",
    )


FILES = Input(
    "frames-files", lambda folder, scale, random: make_frames.write_mib(scan_of(2000, scale, random), folder, 1)
)


def numpy_files_products(folder: Path) -> np.ndarray:
    count = len(os.listdir(folder)) - 1
    flat, block, sums = weights(8, (256, 256)).reshape(8, -1).T, np.empty((25, 65536), "f4"), []
    for start in range(0, count, len(block)):
        for number, frame in enumerate(block, start + 1):
            with open(f"{folder}/scan{number}.mib", "rb", buffering=0) as file:
                frame[:] = np.frombuffer(file.read(), ">u2", offset=384)
        sums.append(block @ flat)
    return np.concatenate(sums).reshape(-1, 50, 8)


def write_packed_cube(folder: Path, scale: float, random: np.random.Generator) -> None:
    import netCDF4

    with netCDF4.Dataset(folder / "cube.nc", "w") as file:
        shape = {"time": round(200 * scale), "lat": 360, "lon": 720}
        for name, length in shape.items():
            file.createDimension(name, length)
        variable = file.createVariable("t", "i2", tuple(shape), fill_value=-32768)
        variable.scale_factor, variable.add_offset = np.float32(0.01), np.float32(280)
        variable.set_auto_maskandscale(False)
        stored = random.integers(-2000, 2000, tuple(shape.values()), "i2")
        variable[:] = np.where(stored > 1000, -32768, stored)


def ours_physical_mean(folder: Path) -> np.ndarray:
    import hyperslab

    return hyperslab.open(folder / "cube.nc")["t"].mean(axis=0)


def xarray_physical_mean(folder: Path) -> np.ndarray:
    import xarray

    with xarray.open_dataset(folder / "cube.nc", engine="netcdf4") as dataset:
        return dataset["t"].mean("time").values


ALL = [
    Row(
        "frames-small-sum",
        "The sum of a million frames of 16 x 16 bytes",
        SMALL,
        lambda folder: small(folder).sum(axis=0),
        {"NumPy": lambda folder: small(folder, mapped=True).sum(axis=0, dtype="u4")},
    ),
    Row(
        "frames-small-com",
        "The centres of mass of a million frames of 16 x 16",
        SMALL,
        lambda folder: small(folder).center_of_mass(),
        by_blocks(centers, small),
        check=partial(close, atol=0),
    ),
    Row(
        "frames-detectors",
        "A disk and a ring on 1,000 frames of 515 x 515",
        ODD,
        lambda folder: odd(folder).apply_masks(detectors((515, 515))),
        by_blocks(lambda frames, pixels: products(frames, detectors((515, 515)), pixels), odd),
        check=close,
    ),
    Row(
        "frames-signed-masks",
        "Four dense masks with negative weights on 1,000 frames of 515 x 515",
        ODD,
        lambda folder: odd(folder).apply_masks(signed(4, (515, 515))),
        by_blocks(lambda frames, pixels: products(frames, signed(4, (515, 515)), pixels), odd),
        check=close,
    ),
    Row(
        "frames-std",
        "The deviation of each pixel over 1,000 frames of 515 x 515",
        ODD,
        lambda folder: odd(folder).std(axis=0),
        by_blocks(deviation, odd),
        check=partial(close, atol=0),
    ),
    Row(
        "frames-corrected-max",
        "The greatest value of each of 1,000 frames, after dark and gain correction",
        ODD,
        ours_corrected_max,
        by_blocks(corrected_max, odd),
        check=partial(close, atol=0),
    ),
    Row(
        "frames-float-com",
        "The centres of mass of 6,000 float32 frames of 128 x 128",
        FLOAT,
        lambda folder: floats(folder).center_of_mass(),
        by_blocks(centers, floats),
        check=partial(close, atol=0),
    ),
    Row(
        "frames-float-std",
        "The deviation of each pixel over 6,000 float32 frames",
        FLOAT,
        lambda folder: floats(folder).std(axis=0),
        by_blocks(deviation, floats),
        check=partial(close, atol=0),
    ),
    Row(
        "frames-files-masks",
        "Eight dense masks on 2,000 Merlin files of one frame",
        FILES,
        lambda folder: merlin(folder).apply_masks(weights(8, (256, 256))),
        {"NumPy": numpy_files_products},
        check=close,
    ),
    packed_row(1, 12_800, numpy_bits_sum),
    packed_row(12, 2_000, numpy_words_sum),
    Row(
        "physical-mean",
        "The mean over time of a packed NetCDF variable with missing values, 100 MB",
        Input("packed-cube", write_packed_cube),
        ours_physical_mean,
        {"xarray": xarray_physical_mean},
        check=partial(close, atol=0),
    ),
]
ROWS = [replace(row, floor=READING) for row in ALL]
