"""HDF5 datasets of other types than native numbers. Peers must give `str` for text and native byte order, as we do."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES, thread_for_each_core

from rows import Floor, Row
from rows._arrays import FILE, median_seconds
from rows._one_dataset import (
    COPY,
    NAME,
    by_h5py,
    by_netcdf4,
    by_pyfive,
    dataset_input,
    h5py_dataset,
    ours,
)

EVENT = [("time", "i8"), ("x", "f4"), ("y", "f4"), ("z", "f4"), ("energy", "f8"), ("channel", "u2"), ("flags", "u1")]
EVENT += [(f"area_{n}", "f4") for n in range(8)]


def labels(count: int, random: np.random.Generator) -> list[str]:
    """Distinct texts of 9 to 23 letters."""
    kinds = random.choice(["SN", "Gaia DR3", "2MASS J", "NGC", "TYC"], count).tolist()
    numbers = (10 ** random.uniform(5, 14, count)).astype("i8").tolist()
    return [f"{kind} {number}" for kind, number in zip(kinds, numbers, strict=True)]


def variable_texts(count: int, random: np.random.Generator) -> Any:
    import h5py

    return np.array(labels(count, random), h5py.string_dtype())


def sequences(count: int, random: np.random.Generator) -> Any:
    import h5py

    ends = np.cumsum(random.poisson(20, count))
    return np.fromiter(np.split(random.random(ends[-1], "f4"), ends[:-1]), h5py.vlen_dtype("f4"))


def events(count: int, random: np.random.Generator, order: str = "=") -> Any:
    records = np.zeros(count, [(name, order + code) for name, code in EVENT])
    for name, _ in EVENT:
        records[name] = random.random(count, "f4") * 200
    return records


def catalogue(count: int, random: np.random.Generator) -> Any:
    import h5py

    records = np.zeros(count, [("name", h5py.string_dtype()), ("band", "S4"), ("ra", "f8"), ("dec", "f8")])
    records["name"], records["band"] = labels(count, random), random.choice(["g", "r", "Ks", "NUV"], count)
    records["ra"], records["dec"] = random.uniform(0, 90, (2, count))
    return records


def classes(count: int, random: np.random.Generator) -> Any:
    import h5py

    return random.integers(0, 4, count, "u1").view(h5py.enum_dtype({"sea": 0, "land": 1, "ice": 2, "cloud": 3}, "u1"))


def h5py_widened(folder: Path) -> Any:
    """Right for ASCII alone, and many times as fast as `asstr` or `astype(str)`."""
    texts = by_h5py(folder)
    return texts.view("u1").astype("u4").view(f"U{texts.itemsize}")


def widening_seconds(folder: Path) -> float:
    """Reading the file through a core's cache, and writing four times as much new memory."""
    block, size = 256 << 10, (folder / FILE).stat().st_size

    def share(start: int) -> np.ndarray:
        stored = np.empty(block, "u1")
        for at in range(start, start + size // CORES, block):
            os.preadv(file.fileno(), [stored], at)
        return np.full(4 * size // CORES, 1, "u1")

    with (folder / FILE).open("rb") as file, thread_for_each_core() as pool:
        starts = [size // CORES * n for n in range(CORES)]
        # Pages that a virtual machine must first get from its host would make the limit look many times as high.
        return min(median_seconds(lambda: list(pool.map(share, starts))) for _ in range(4))


def h5py_swapped(folder: Path) -> Any:
    values = by_h5py(folder)
    return values.byteswap(inplace=True).view(values.dtype.newbyteorder())


def h5py_cast(folder: Path) -> Any:
    values = by_h5py(folder)
    return values.astype(values.dtype.newbyteorder())


def h5py_catalogue(folder: Path) -> Any:
    stored = by_h5py(folder)
    records = stored.astype([("name", "O"), ("band", "U4"), ("ra", "f8"), ("dec", "f8")])
    records["name"] = list(map(bytes.decode, stored["name"]))
    return records


def our_field(folder: Path) -> Any:
    import hyperslab

    return hyperslab.open(folder / FILE)[NAME]["energy"]


def same_elements(a: Any, b: Any) -> None:
    assert a.tolist() == b.tolist()


def same_sequences(a: Any, b: Any) -> None:
    assert list(map(len, a)) == list(map(len, b))
    np.testing.assert_equal(np.concatenate(a), np.concatenate(b))


EVENTS = dataset_input("type-events", 1e6, events)

ROWS = [
    Row(
        "type-fixed-text",
        "A million strings of 24 bytes",
        dataset_input("type-fixed-text", 1e6, lambda count, random: np.array(labels(count, random), "S24")),
        ours,
        {"h5py": h5py_widened},
        Floor("reading the file and filling new memory", widening_seconds),
    ),
    Row(
        "type-variable-text",
        "500,000 variable-length strings",
        dataset_input("type-variable-text", 5e5, variable_texts),
        ours,
        {
            "h5py": lambda folder: h5py_dataset(folder).asstr()[...],
            "h5py StringDType": lambda folder: h5py_dataset(folder).astype("T")[...].astype(object),
            "netCDF4": by_netcdf4,
        },
        check=same_elements,
    ),
    Row(
        "type-sequences",
        "200,000 variable-length sequences of about 20 floats",
        dataset_input("type-sequences", 2e5, sequences),
        ours,
        {"h5py": by_h5py},
        check=same_sequences,
    ),
    Row("type-compound", "A million records of 15 fields", EVENTS, ours, {"h5py": by_h5py, "pyfive": by_pyfive}, COPY),
    Row(
        "type-compound-field",
        "One field of a million records",
        EVENTS,
        our_field,
        {"h5py": lambda folder: h5py_dataset(folder)["energy"]},
    ),
    Row(
        "type-compound-big-endian",
        "A million big-endian records of 15 fields",
        dataset_input("type-events-big-endian", 1e6, lambda count, random: events(count, random, ">")),
        ours,
        {"h5py byteswap": h5py_swapped, "h5py astype": h5py_cast},
        COPY,
    ),
    Row(
        "type-compound-text",
        "200,000 records with a fixed and a variable-length string",
        dataset_input("type-catalogue", 2e5, catalogue),
        ours,
        {"h5py": h5py_catalogue},
        check=same_elements,
    ),
    Row(
        "type-bool",
        "64 million booleans",
        dataset_input("type-bool", 64e6, lambda count, random: random.integers(0, 2, count, bool)),
        ours,
        {"h5py": by_h5py},
        COPY,
    ),
    Row(
        "type-enum",
        "64 million values of an enum",
        dataset_input("type-enum", 64e6, classes),
        ours,
        {"h5py": by_h5py, "pyfive": by_pyfive},
        COPY,
    ),
    Row(
        "type-big-endian",
        "16 million big-endian float32",
        dataset_input("type-big-endian", 16e6, lambda count, random: random.random(count, "f4").astype(">f4")),
        ours,
        {"h5py byteswap": h5py_swapped, "h5py astype": h5py_cast},
        COPY,
    ),
    Row(
        "type-float16",
        "32 million float16",
        dataset_input("type-float16", 32e6, lambda count, random: random.random(count, "f4").astype("f2")),
        ours,
        {"h5py": by_h5py, "pyfive": by_pyfive},
        COPY,
        check=lambda a, b: np.testing.assert_equal(a.view("u2"), b.view("u2")),
    ),
]
