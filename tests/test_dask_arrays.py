"""Pickles, tokens and `to_dask`, without a cluster."""

import bz2
import os
import pickle
import subprocess
import sys

import dask
import h5py
import numpy as np
import pytest
import slow_store
import zarr
from dask.base import tokenize
from numpy.testing import assert_array_equal
from plain_stores import write_store

import hyperslab as hs

VALUES = np.arange(60 * 50, dtype="i4").reshape(60, 50)


def write(path, values=VALUES):
    """Replaces the file by one of the same length and time of modification."""
    with h5py.File(path.with_suffix(".new"), "w") as file:
        file.create_dataset("x", data=values, chunks=(7, 20))
    os.utime(path.with_suffix(".new"), (0, 0))
    return path.with_suffix(".new").replace(path)


def copy_of(node):
    return pickle.loads(pickle.dumps(node))


def cost(counter, work):
    before = hs.stats()[counter]
    work()
    return hs.stats()[counter] - before


@pytest.fixture
def path(tmp_path):
    (tmp_path / "bucket").mkdir()
    return write(tmp_path / "bucket/a.h5")


@pytest.fixture
def store(path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with slow_store.serve(path.parents[1], latency_ms=0) as running:
        yield running


def test_a_pickle_is_small_and_is_opened_once_and_only_when_used(store):
    file = hs.open(store.s3("bucket/a.h5"), storage_options=store.storage_options)
    whole, part = pickle.dumps(file["x"]), pickle.dumps(file["x"].view[3:])
    assert len(part) < 1000
    store.reset()
    first = pickle.loads(whole)
    pickle.dumps(first)
    assert store.stats()["requests"] == 0
    assert_array_equal(first[...], VALUES)
    assert store.stats()["requests"] == 1
    del first
    assert_array_equal(pickle.loads(whole)[...], VALUES)
    assert_array_equal(pickle.loads(part)[...], VALUES[3:])
    assert store.stats()["requests"] == 1


def test_only_the_secrets_that_were_passed_travel(store, monkeypatch):
    for name, value in (store.environment | {"AWS_SECRET_ACCESS_KEY": "hunter2", "AWS_ACCESS_KEY_ID": "mine"}).items():
        monkeypatch.setenv(name, value)
    implicit = hs.open("s3://bucket/a.h5")["x"]
    for pickled in (pickle.dumps(implicit), pickle.dumps(implicit.to_dask())):
        assert b"hunter2" not in pickled
        assert b"mine" not in pickled
    assert_array_equal(copy_of(implicit)[...], VALUES)

    explicit = hs.open("s3://bucket/a.h5", storage_options=store.storage_options | {"key": "given"})["x"]
    store.reset()
    assert_array_equal(copy_of(explicit)[...], VALUES)
    assert store.stats()["access_keys"] == ["given"]
    assert tokenize(explicit) == tokenize(implicit)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_copy_refuses_a_replaced_file_and_a_new_open_sees_it(path, store, is_remote):
    def array():
        return hs.open(store.http("bucket/a.h5") if is_remote else path)["x"]

    old = array()
    write(path, -VALUES)
    for _ in range(2):
        with pytest.raises(hs.StorageError, match=r"a\.h5.*another version"):
            copy_of(old)[...]
    assert_array_equal(copy_of(array())[...], -VALUES)
    assert tokenize(old) != tokenize(array())


@pytest.mark.parametrize("name", ["linked", "virtual"])
@pytest.mark.parametrize("change", [lambda path: write(path, -VALUES), os.remove])
def test_a_copy_refuses_a_changed_file_that_the_source_refers_to(path, name, change):
    with h5py.File(path.with_name("top.h5"), "w") as file:
        file["linked"] = h5py.ExternalLink("a.h5", "x")
        layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
        layout[...] = h5py.VirtualSource("a.h5", "x", VALUES.shape)
        file.create_virtual_dataset("virtual", layout)
    used, unused = (copy_of(hs.open(path.with_name("top.h5"))[name]) for _ in range(2))
    assert_array_equal(used[...], VALUES)
    change(path)
    with pytest.raises(hs.StorageError, match="another version"):
        unused[...]


def test_a_copy_refuses_a_scan_with_a_replaced_or_a_new_file(tmp_path):
    for number in range(3):
        VALUES.tofile(tmp_path / f"{number}.raw")
    for number in (1, 3):
        scan = hs.open_raw(tmp_path / "*.raw", "i4", VALUES.shape)
        (-VALUES).tofile(tmp_path / "new")
        (tmp_path / "new").replace(tmp_path / f"{number}.raw")
        with pytest.raises(hs.StorageError, match="another version"):
            copy_of(scan)[0]


def test_a_copy_that_is_open_refuses_the_chunks_of_a_store_that_took_its_place(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(10, 50))
    copy = copy_of(hs.open(tmp_path / "a.zarr"))
    assert_array_equal(copy[:10], VALUES[:10])
    zarr.create_array(tmp_path / "a.zarr", data=-VALUES, chunks=(10, 50), overwrite=True)
    with pytest.raises(hs.StorageError, match="another version"):
        copy[20:]


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(("before", "after"), [(1, 2), (1, 0), (0, 1)])  # zeros are not stored
def test_copies_and_tokens_notice_a_chunk_of_zarr_that_changes(path, store, is_remote, before, after):
    stored = zarr.create_array(path.with_name("a.zarr"), data=VALUES, chunks=(10, 50))
    stored[20:30] = before

    def array():
        return hs.open(
            "s3://bucket/a.zarr" if is_remote else path.with_name("a.zarr"), storage_options=store.storage_options
        )

    used, unused, token = copy_of(array()), copy_of(array().view[15:]), tokenize(array())
    assert_array_equal(used[...], stored[...])
    assert tokenize(array()) == token
    stored[20:30] = after
    for copy in (used, unused):
        with pytest.raises(hs.StorageError, match="another version"):
            copy[...]
    assert tokenize(array()) != token
    assert_array_equal(copy_of(array())[...], stored[...])


def test_a_store_that_cannot_be_listed_shares_no_token(path, store):
    zarr.create_array(path.with_name("a.zarr"), data=VALUES)
    zarr.create_array(path.with_name("huge.zarr"), shape=10**6, chunks=1, dtype="u1")
    for source in (store.http("bucket/a.zarr"), path.with_name("huge.zarr")):
        assert tokenize(hs.open(source)) != tokenize(hs.open(source))
        assert not copy_of(hs.open(source))[:1].flat[0]


def test_copies_and_tokens_notice_a_chunk_of_a_strax_store_that_changes(tmp_path):
    folder, rows = write_store(tmp_path, "1", [5, 30])
    used, unused, token = copy_of(hs.open(folder)), copy_of(hs.open(folder)), tokenize(hs.open(folder))
    assert_array_equal(used[:5], rows[:5])
    (tmp_path / "new").write_bytes(bz2.compress(rows[5:].tobytes()))
    (tmp_path / "new").replace(folder / "peaks-abcdefghij-000001")
    for copy in (used, unused):
        with pytest.raises(hs.StorageError, match="another version"):
            copy[5:]
    assert tokenize(hs.open(folder)) != token


def test_elements_that_are_arrays_become_axes(tmp_path):
    values = VALUES.reshape(6, 10, 5, 10)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (6, 10), ("i4", (5, 10)), chunks=(2, 5))[...] = values
    for chunks in ("2kB", (3, 4, 2, -1), {-1: 3}):
        lazy = hs.open(tmp_path / "a.h5")["x"].to_dask(chunks)
        for key in (
            ...,
            np.s_[1, 2:, 3],
            np.s_[..., 4:7],
            np.s_[[4, 1], :, 2:],
            np.s_[1, 2, None, 3, 4],
            np.s_[..., [2, 0]],
        ):
            assert_array_equal(lazy[key].compute(scheduler="sync"), values[key], strict=True)


def test_tokens_follow_the_view_and_read_nothing(path):
    keys = [np.s_[1:], np.s_[2:], np.s_[:, 1:], 1, [1], [1, 2], np.array([2, 1]), np.s_[::-1]]
    first, second = ([array, *(array.view[key] for key in keys)] for array in (hs.open(path)["x"] for _ in range(2)))
    assert cost("requests", lambda: tokenize(*first, ensure_deterministic=True)) == 0
    assert [tokenize(view) for view in first] == [tokenize(copy_of(view)) for view in second]
    assert len({tokenize(view) for view in first}) == len(first)
    script = "import sys, dask.base, hyperslab; print(dask.base.tokenize(hyperslab.open(sys.argv[1])['x']))"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == tokenize(first[0])


def test_blocks_of_any_view_split_no_chunk(path):
    rng, array = np.random.default_rng(0), hs.open(path)["x"]
    for _ in range(60):
        key = tuple(
            slice(*sorted(rng.integers(0, n, 2))[:: np.sign(step)], step)
            for n, step in zip(VALUES.shape, rng.choice([1, 1, 2, 9, -1, -3], 2), strict=True)
        )
        key = (np.unique(rng.integers(0, 60, 20)), key[1]) if rng.random() < 0.2 else key
        lazy = array.view[key].to_dask(f"{rng.integers(1, 4000)}B")
        assert_array_equal(lazy.compute(scheduler="sync"), VALUES[key])
        for part, length, chunk, blocks in zip(key, VALUES.shape, array.chunks, lazy.chunks, strict=True):
            stored, cuts = np.arange(length)[part] // chunk, np.cumsum(blocks[:-1], dtype=int)
            assert (stored[cuts] != stored[cuts - 1]).all()


def test_the_size_of_blocks_can_be_chosen(path):
    array = hs.open(path)["x"]
    assert array.to_dask().chunks == ((60,), (50,))
    with dask.config.set({"array.chunk-size": "6kB"}):
        assert array.to_dask().chunks == ((28, 28, 4), (50,))
        assert array.to_dask({1: 25}).chunks == ((28, 28, 4), (25, 25))
    assert array.to_dask((30, -1)).chunks == ((30, 30), (50,))
    for wrong in ({"time": 3}, (1, 2, 3), "much"):
        with pytest.raises(hs.ArgumentError):
            array.to_dask(wrong)


def test_blocks_are_whole_frames_and_whole_chunks_of_a_strax_store(tmp_path):
    VALUES.tofile(tmp_path / "scan.raw")
    scan = hs.open_raw(tmp_path / "scan.raw", "i4", (10, 50), (2, 3))
    assert scan.to_dask("1kB").chunks == ((1, 1), (1, 1, 1), (10,), (50,))

    folder, rows = write_store(tmp_path, "1", [5, 0, 30, 2, 3, 11])
    store = hs.open(folder)
    assert store.to_dask("1B").chunks == ((5, 30, 5, 11),)
    assert store.view["time"].view[3:38].to_dask("1B").chunks == ((2, 30, 3),)
    assert_array_equal(store.to_dask("400B").compute(), rows)


def test_scalars_text_and_empty_arrays(tmp_path):
    contents = {"scalar": np.float32(3), "empty": np.zeros((0, 3)), "text": np.array(["a", "é"], h5py.string_dtype())}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(contents)
    for array in hs.open(tmp_path / "a.h5").values():
        assert_array_equal(array.to_dask().compute(), array[...], strict=True)


@pytest.mark.parametrize("chunks", [None, "1MB"])
def test_a_slice_fetches_only_what_it_needs(tmp_path, chunks):
    values = np.arange(1 << 20).reshape(64, 128, 128)
    values.tofile(tmp_path / "scan.raw")
    part = hs.open_raw(tmp_path / "scan.raw", values.dtype, (128, 128)).to_dask(chunks)[9:11, :64]
    assert cost("bytes_fetched", part.compute) <= values[9:11].nbytes
    assert_array_equal(part.compute(), values[9:11, :64])


def test_dask_is_optional(path):
    script = """
import pickle, sys, hyperslab
array = pickle.loads(pickle.dumps(hyperslab.open(sys.argv[1])["x"]))
assert array.sum() and not {"dask", "distributed"} & set(sys.modules)
sys.modules["dask"] = None
for call in (array.to_dask, lambda: array.sum(client=1), lambda: hyperslab.rechunk(array, "a.zarr", client=1)):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True, cwd=path.parent)
    assert printed.count("hyperslab[dask]") == 3
