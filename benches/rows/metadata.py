"""HDF5 groups of 50,000 datasets, in the old format (h5py's default) and the new, and objects with many attributes."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rows import Input, Row
from rows._arrays import FILE

MEMBERS = 50_000
GROUP = "shots"
CREATION_ORDER = 1  # h5py.h5.INDEX_CRT_ORDER


def write_group(version: str, is_ordered: bool, folder: Path, scale: float, random: np.random.Generator) -> None:
    import h5py
    from h5py import h5d, h5s, h5t

    with h5py.File(folder / FILE, "w", libver=version) as file:
        group = file.create_group(GROUP, track_order=is_ordered)
        for number, length in enumerate(random.integers(10, 100, round(MEMBERS * scale)).tolist()):
            dataset = h5d.create(group.id, b"shot_%d" % number, h5t.NATIVE_FLOAT, h5s.create_simple((length,)))
            dataset.write(h5s.ALL, h5s.ALL, random.random(length, "f4"))


def write_attributes(folder: Path, scale: float, random: np.random.Generator) -> None:
    import h5py

    with h5py.File(folder / FILE, "w", libver="latest") as file:
        for number in range(round(200 * scale)):
            attributes = file.create_group(f"run_{number}").attrs
            for n, value in enumerate(random.random(25)):
                attributes[f"setting_{n}"] = [value, f"motor at {value:.3f} mm", np.arange(3) * value][n % 3]


def our_file(folder: Path) -> Any:
    import hyperslab

    return hyperslab.open(folder / FILE)


def h5py_file(folder: Path) -> Any:
    import h5py

    return h5py.File(folder / FILE)


def h5py_names(folder: Path, **order: int) -> list[str]:
    """The low-level calls here and below are several times as fast as h5py's mapping."""
    names: list[bytes] = []
    group = h5py_file(folder)[GROUP]
    group.id.links.iterate(names.append, **order)
    return list(map(bytes.decode, names))


def h5py_datasets(folder: Path) -> Any:
    from h5py import h5d

    group = h5py_file(folder)[GROUP].id
    names: list[bytes] = []
    group.links.iterate(names.append)
    return ((name.decode(), h5d.open(group, name)) for name in names)


def h5py_values(folder: Path) -> dict[str, Any]:
    from h5py import h5s

    values = {}
    for name, dataset in h5py_datasets(folder):
        values[name] = np.empty(dataset.shape, dataset.dtype)
        dataset.read(h5s.ALL, h5s.ALL, values[name])
    return values


def our_values(folder: Path) -> dict[str, Any]:
    group = our_file(folder)[GROUP]
    return dict(group.read(list(group)))


def all_attributes(file: Any) -> dict[str, Any]:
    return {name: dict(group.attrs) for name, group in file.items()}


def same_arrays(a: dict[str, Any], b: dict[str, Any]) -> None:
    assert list(a) == list(b)
    np.testing.assert_equal(np.concatenate(list(a.values())), np.concatenate(list(b.values())))


def same(a: Any, b: Any) -> None:
    assert a == b


OLD = Input("group-old", partial(write_group, "earliest", False))
NEW = Input("group-new", partial(write_group, "latest", False))
ORDERED = Input("group-ordered", partial(write_group, "latest", True))

ROWS = [
    *(
        Row(
            f"group-names-{age}",
            f"The names of 50,000 datasets in one group, {age} format",
            source,
            lambda folder: list(our_file(folder)[GROUP]),
            {"h5py": h5py_names},
            check=same,
        )
        for age, source in [("old", OLD), ("new", NEW)]
    ),
    Row(
        "group-names-ordered",
        "The names of 50,000 datasets in a group that tracks their order",
        ORDERED,
        lambda folder: list(our_file(folder)[GROUP]),
        {"h5py": partial(h5py_names, idx_type=CREATION_ORDER)},
        check=same,
    ),
    *(
        Row(
            f"group-one-{age}",
            f"Open the file and read one of 50,000 datasets, {age} format",
            source,
            lambda folder: our_file(folder)[f"{GROUP}/shot_31415"][...],
            {"h5py": lambda folder: h5py_file(folder)[f"{GROUP}/shot_31415"][...]},
        )
        for age, source in [("old", OLD), ("new", NEW)]
    ),
    Row(
        "group-walk",
        "The shapes of 50,000 datasets",
        NEW,
        lambda folder: {path: array.shape for path, array in our_file(folder)[GROUP].walk()},
        {"h5py": lambda folder: {f"/{GROUP}/{name}": dataset.shape for name, dataset in h5py_datasets(folder)}},
        check=same,
    ),
    Row("group-read", "The values of 50,000 datasets", OLD, our_values, {"h5py": h5py_values}, check=same_arrays),
    Row(
        "attributes",
        "25 attributes each of 200 groups",
        Input("attributes", write_attributes),
        lambda folder: all_attributes(our_file(folder)),
        {"h5py": lambda folder: all_attributes(h5py_file(folder))},
    ),
]
