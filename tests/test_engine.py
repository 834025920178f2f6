"""What the engine promises for every format: few bytes, bounded resources, and no stale or mixed data."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import hyperslab as hs

VALUES = np.random.default_rng(0).integers(0, 1000, (400, 5000)).astype("i4")
CHUNK_BYTES = 20 * 500 * 4


def write(path, values=VALUES):
    with h5py.File(path, "w") as file:
        file.create_dataset("packed", data=values, chunks=(20, 500), shuffle=True, compression="gzip")
        file["plain"] = values
        file["rows"] = np.rec.fromarrays([values[0], values[1] / 2, values[2].astype(">i2")], names="a,b,c")
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write(tmp_path_factory.mktemp("engine") / "values.h5")


def cost(name, work):
    before = hs.stats()[name]
    work()
    return hs.stats()[name] - before


@pytest.mark.parametrize(
    ("key", "chunks"),
    [(np.s_[3, 7], 1), (np.s_[19:21, 499:501], 4), (np.s_[::200, ::2500], 4), (([0, 399, 200], [0, 4999, 2500]), 3)],
)
def test_only_the_chunks_that_are_touched_are_decoded(path, key, chunks):
    array = hs.open(path)["packed"]
    assert cost("bytes_decoded", lambda: array[key]) == chunks * CHUNK_BYTES


def test_a_sparse_selection_of_plain_data_passes_over_the_gaps(path):
    array = hs.open(path)["plain"]
    assert cost("bytes_fetched", lambda: array[:, 17]) == 400 * 4


def test_going_through_a_chunk_row_by_row_does_not_decode_it_each_time(path):
    array, rows = hs.open(path)["packed"], []
    assert cost("bytes_decoded", lambda: rows.extend(array[row] for row in range(20))) == 2 * 10 * CHUNK_BYTES
    np.testing.assert_array_equal(rows, VALUES[:20])


@pytest.mark.parametrize("key", [..., np.s_[3::2, 1:], np.s_[::-1], np.arange(400) % 7 > 0])
def test_more_chunks_than_one_plan_holds(tmp_path, key):
    with h5py.File(tmp_path / "fine.h5", "w") as file:
        file.create_dataset("a", (400, 500), "i4", chunks=(1, 2), fillvalue=-1)[:300] = VALUES[:300, :500]
        expected = file["a"][...][key]
    array = hs.open(tmp_path / "fine.h5")["a"]
    np.testing.assert_array_equal(array[key], expected)
    np.testing.assert_array_equal(array.view[key].sum(axis=0), expected.sum(axis=0))


def test_many_arrays_in_one_plan(path):
    file = hs.open(path)
    parts = file.read({"/packed": np.s_[5:, 3], "plain": np.s_[2, 2], "packed": ...})
    np.testing.assert_equal(parts, {"/packed": VALUES[5:, 3], "plain": VALUES[2, 2], "packed": VALUES})
    assert list(file.read("plain")) == ["plain"]


def test_fields_of_records(path):
    rows = hs.open(path)["rows"]
    np.testing.assert_array_equal(rows["b"], VALUES[1] / 2)
    np.testing.assert_array_equal(rows.view["c"][10:3:-2], VALUES[2, 10:3:-2])
    assert rows[["c", "a"]][4].tolist() == (VALUES[2, 4], VALUES[0, 4])
    with pytest.raises(KeyError, match='no field "d"'):
        rows["d"]


@pytest.mark.parametrize(("threads", "max_memory"), [(1, 1 << 30), (7, 1 << 30), (7, 1000)])
def test_any_threads_and_any_budget_give_the_same_values(path, threads, max_memory):
    before = hs.configure()
    hs.configure(threads=threads, max_memory=max_memory)
    try:
        np.testing.assert_equal(hs.open(path).read(["packed", "plain"]), {"packed": VALUES, "plain": VALUES})
    finally:
        hs.configure(**before)


def test_a_file_that_is_rewritten_while_open_gives_an_error_and_no_mixture(tmp_path):
    file = hs.open(write(tmp_path / "a.h5"))
    arrays = [file["plain"], file["packed"]]
    write(tmp_path / "a.h5", VALUES + 1)
    for array in arrays:
        with pytest.raises(hs.StorageError, match=r"a\.h5.*changed after it was opened"):
            array[...]
    assert hs.open(tmp_path / "a.h5")["plain"][0, 0] == VALUES[0, 0] + 1


def test_a_selection_too_large_to_hold_is_refused_at_once(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("a", (10**9, 10**9), "f8", chunks=(10, 10), fillvalue=2)
    array = hs.open(tmp_path / "huge.h5")["a"]
    with pytest.raises(MemoryError, match=r"huge\.h5: /a"):
        array[...]
    assert array[-1, -2:].tolist() == [2, 2]


def test_many_python_threads_share_an_array(path):
    array = hs.open(path)["packed"]
    with ThreadPoolExecutor(8) as pool:
        parts = list(pool.map(lambda start: array[start::16], range(16)))
    np.testing.assert_equal(parts, [VALUES[start::16] for start in range(16)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork here")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_reading_goes_on_after_fork(path):
    array = hs.open(path)["packed"]
    array[...]
    child = multiprocessing.get_context("fork").Process(target=lambda: np.testing.assert_equal(array[...], VALUES))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_pickles_hold_no_values_and_survive_a_change_of_folder(path, monkeypatch, tmp_path):
    monkeypatch.chdir(path.parent)
    saved = pickle.dumps(hs.open(path.name)["packed"].view[3])
    monkeypatch.chdir(tmp_path)
    assert len(saved) < 1000
    np.testing.assert_array_equal(pickle.loads(saved)[...], VALUES[3])


@pytest.mark.skipif(sys.platform != "linux", reason="it counts /proc/self/fd")
def test_more_sources_than_descriptors(tmp_path):
    for number in range(200):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["a"] = [number]
    script = """
import os, resource, hyperslab as hs
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
before = len(os.listdir("/proc/self/fd"))
arrays = [hs.open(os.path.join(os.sys.argv[1], f"{number}.h5"))["a"] for number in range(200)]
assert [array[0] for array in arrays] == list(range(200))
del arrays
assert len(os.listdir("/proc/self/fd")) == before
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it sets a limit on descriptors")
def test_many_small_chunks_are_written_with_few_descriptors_left(tmp_path):
    values = np.arange(1, 30_001).reshape(150, 200)
    np.save(tmp_path / "a.npy", values)
    script = """
import resource, hyperslab as hs
resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
taken = [open("a.npy") for _ in range(480)]
hs.rechunk("a.npy", "a.zarr", chunks=(10, 10))
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    np.testing.assert_array_equal(hs.open(tmp_path / "a.zarr")[...], values)


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_ends_a_call_that_would_take_minutes(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("a", (10**6, 10**6), "f4", chunks=(10**4, 10**4), fillvalue=1)
    array = hs.open(tmp_path / "huge.h5")["a"]
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        array.sum()
    assert array[0, 0] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>", "login page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\x1f\x8b\x08", "gzip"),
        (bytes(5000), "no format that hyperslab knows"),
    ],
)
def test_files_that_are_something_else_are_named(tmp_path, content, message):
    (tmp_path / "granule.h5").write_bytes(content)
    with pytest.raises(hs.Error, match=rf"granule\.h5: .*{message}"):
        hs.open(tmp_path / "granule.h5")


def test_mistyped_names_get_a_suggestion(path):
    with pytest.raises(FileNotFoundError, match=r'did you mean "values\.h5"'):
        hs.open(path.with_name("valeus.h5"))
    with pytest.raises(KeyError, match='did you mean "packed"'):
        hs.open(path)["Packd"]


def test_file_urls_with_and_without_escapes(tmp_path):
    path = write(tmp_path / "100% é.h5", VALUES[:20, :500])
    assert list(hs.open(path.as_uri())) == list(hs.open(f"file://{path}")) == ["packed", "plain", "rows"]


def test_more_chunks_than_the_first_block_of_the_cache_holds(tmp_path):
    values = np.arange(10_000_000, dtype="i4").reshape(2000, 5000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (2001, 5000), "i4", chunks=(1, 5000), shuffle=True, fillvalue=-1)[:2000] = values
    array = hs.open(tmp_path / "a.h5")["a"]
    for column, decoded in [(7, values.nbytes), (4000, 0)]:
        found, before = [], hs.stats()["bytes_decoded"]
        found.extend(array[row, column] for row in range(2001))
        assert found == [*values[:, column], -1]
        assert hs.stats()["bytes_decoded"] - before == decoded


@pytest.mark.parametrize("key", [..., np.s_[1::3, 5:]])
def test_tiny_chunks_that_each_thread_plans_for_itself(tmp_path, key):
    values = VALUES.reshape(-1, 10)[:110_000]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=(1, 10), fletcher32=True)
    np.testing.assert_array_equal(hs.open(tmp_path / "a.h5")["a"][key], values[key])


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_plain_data_that_takes_several_long_reads(tmp_path, dtype):
    values = np.arange(2501 * 4001, dtype=dtype).reshape(2501, 4001)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = values
    for key in (..., np.s_[::-1], np.s_[1:, 1:], np.s_[:, 9]):
        np.testing.assert_array_equal(hs.open(tmp_path / "a.h5")["a"][key], values[key])


def test_chunks_of_a_closed_file_give_way_and_those_of_an_open_one_stay(tmp_path):
    corners = [(row, column) for row in range(0, 400, 20) for column in range(0, 5000, 500)]

    def read_corners(array, values):
        assert [array[corner] for corner in corners] == [values[corner] for corner in corners]

    for number in range(3):
        read_corners(hs.open(write(tmp_path / f"{number}.h5", VALUES + number))["packed"], VALUES + number)
    first, second = (hs.open(tmp_path / f"{number}.h5")["packed"] for number in range(2))
    for decoded in (VALUES.nbytes, 0):
        assert cost("bytes_decoded", lambda: read_corners(first, VALUES)) == decoded
        assert cost("bytes_decoded", lambda: read_corners(second, VALUES + 1)) == decoded
