"""Masks and lists that name many elements, and arrays that are gone through in slabs."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import zarr

import hyperslab as hs

VALUES = np.random.default_rng(0).integers(1, 30_000, (37, 61, 53))
STORAGE = {
    "plain": {"dtype": "u1"},
    "swapped": {"dtype": ">i2", "chunks": (5, 16, 20)},
    "packed": {"dtype": "f4", "chunks": (8, 61, 7), "compression": "gzip", "shuffle": True},
    "packed and swapped": {"dtype": ">f8", "chunks": (37, 9, 53), "compression": "gzip", "shuffle": True},
    "columns": {"dtype": "i8", "chunks": (37, 61, 1), "fillvalue": 5},
    "complex": {"dtype": ">c8", "chunks": (9, 9, 9), "shuffle": True},
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("points") / "values.h5"
    with h5py.File(path, "w") as file:
        for name, storage in STORAGE.items():
            file.create_dataset(name, data=VALUES.astype(storage["dtype"]), **storage)
        file.create_dataset("series", data=VALUES.ravel(), chunks=(1000,), compression="gzip")
    return path


@pytest.fixture(params=[1 << 30, 60_000], ids=["much memory", "little memory"])
def file(path, request):
    before = hs.configure()
    hs.configure(max_memory=request.param)
    yield hs.open(path)
    hs.configure(**before)


def keys(random):
    def mask(*shape):
        chosen = random.random(shape) < random.choice([0.02, 0.4, 1])
        chosen[: random.integers(shape[0] // 2)] = False
        return chosen

    def lists(*lens, shape=(2000,)):
        return [random.integers(-length, length, shape) for length in lens]

    yield mask(37, 61, 53)
    yield mask(53, 61, 37).T
    yield from [(mask(37, 61), inner) for inner in (..., 7, np.s_[::-9], None)]
    yield from [(outer, mask(61, 53)) for outer in (..., -2, np.s_[30:2:-3], np.s_[:0])]
    yield None, np.s_[5:9], mask(61, 53), None
    yield tuple(lists(37, 61, 53))
    yield *lists(37, 61, shape=(30, 40)), np.s_[1:4]
    yield np.s_[::2], *lists(61, 53)
    yield from [np.nonzero(mask(37, 61, 53)), (np.s_[::-1], *np.nonzero(mask(61, 53)))]
    yield 3, np.s_[:], *lists(53)
    yield np.s_[:], *lists(61), 4
    yield from [np.s_[..., ::3], np.s_[::5, ::-2, ::-7], np.s_[:, :, 5]]


@pytest.mark.parametrize("name", STORAGE)
def test_they_mean_what_they_mean_in_numpy(file, name):
    values = VALUES.astype(STORAGE[name]["dtype"]).astype(file[name].dtype)
    for seed in range(3):
        for key in keys(np.random.default_rng(seed)):
            np.testing.assert_array_equal(file[name][key], values[key], strict=True)


def test_they_share_a_plan_with_other_reads_and_work_on_views(file):
    mask, rows = VALUES % 3 == 0, np.random.default_rng(0).permutation(37)
    found = file.read({"series": mask.ravel(), "swapped": np.s_[3], "packed": mask})
    np.testing.assert_equal(found, {"series": VALUES[mask], "swapped": VALUES[3], "packed": VALUES[mask]})
    np.testing.assert_array_equal(file["packed"].view[rows, ::-1][mask], VALUES[rows, ::-1][mask])


def test_a_position_out_of_bounds_is_named(file):
    with pytest.raises(IndexError, match="index -38 is out of bounds for axis 0"):
        file["packed"][[*range(37)] * 20 + [-38], 0, 0]


def decoded(work):
    before = hs.stats()["bytes_decoded"]
    work()
    return hs.stats()["bytes_decoded"] - before


@pytest.mark.parametrize("as_list", [False, True])
def test_chunks_without_a_point_are_not_decoded(path, as_list):
    mask = np.zeros(VALUES.size, bool)
    mask[1001:2000] = mask[8000:8999] = True
    key = np.flatnonzero(mask)[::-1] if as_list else mask
    assert decoded(lambda: np.testing.assert_equal(hs.open(path)["series"][key], VALUES.ravel()[key])) == 2 * 8000


def test_a_column_that_is_also_a_filter_is_decoded_once(path):
    tables = []
    with h5py.File(path.with_name("table.h5"), "w") as file:
        file.create_dataset("a", data=VALUES.ravel()[:9000].astype("f4"), chunks=(1000,), compression="gzip")
        values = file["a"][...]
    assert decoded(lambda: tables.append(hs.table(path.with_name("table.h5"), "a", {"a": (5, 9000)}))) == 36_000
    np.testing.assert_array_equal(tables[0]["a"], values[(values >= 5) & (values < 9000)])


@pytest.mark.filterwarnings("ignore:.*data type.*")
def test_a_large_streamed_chunk_is_decoded_once(tmp_path):
    records = np.zeros((80, 1 << 16), "i4,i4")
    records["f1"] = np.arange(80)[:, None]
    zarr.create_array(
        tmp_path / "a.zarr", data=records, chunks=records.shape, compressors={"id": "zstd"}, zarr_format=2
    )
    array = hs.open(tmp_path / "a.zarr")
    assert decoded(lambda: np.testing.assert_equal([row[9][1] for row in array], [*range(80)])) == records.nbytes
    assert decoded(lambda: np.testing.assert_equal(array[["f1", "f0"]]["f1"], records["f1"])) == records.nbytes


def test_the_command_starts_without_numpy_and_every_name_is_found():
    script = """
import sys, hyperslab.__main__
assert "numpy" not in sys.modules
assert hyperslab.reductions.Sum and not hasattr(hyperslab, "np")
assert all(getattr(hyperslab, name).__name__.endswith(name) for name in hyperslab.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
