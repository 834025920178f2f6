"""Reductions and rechunking on worker processes, against the results of one process."""

import os
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import distributed
import h5py
import numpy as np
import pytest
import seaweed
import slow_store
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from plain_stores import write_store

import hyperslab as hs
from hyperslab.reductions import ApplyMasks, CenterOfMass, Max, Mean, Min, Std, Sum

WORKERS = 2
RNG = np.random.default_rng(0)
SHAPE = (9, 10, 24, 20)
COUNTS = RNG.integers(0, 4000, SHAPE).astype("u2")
ARRAYS = {
    "counts": COUNTS,
    "wide": RNG.integers(-(2**62), 2**62, SHAPE),
    "flags": COUNTS > 1000,
    "single": (RNG.random(SHAPE) + 1).astype(">f4"),
    "offset": RNG.random(SHAPE) + 1e3,
    "packed": np.where((RNG.random(SHAPE) < 0.3) | (np.arange(20) == 3), -1, COUNTS.astype("i2")),
}
MASKS = RNG.random((3, *SHAPE[2:])) * (np.arange(24) > 9)[:, None]
OPTIONS = {
    "plain": {},
    "where": {"where": (RNG.random(SHAPE[:2]) < 0.5) & (np.arange(9) > 4)[:, None]},
    "corrected": {"dark": -RNG.random(SHAPE[2:]), "gain": RNG.random(SHAPE[2:])},
}


@pytest.fixture(scope="module")
def client():
    settings = {"hyperslab.task-size": "8kB", "distributed.scheduler.allowed-failures": 10}
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"NO_PROXY": "127.0.0.1"},
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "bucket/a.h5"
    path.parent.mkdir()
    with h5py.File(path, "w") as file:
        for name, values in ARRAYS.items():
            file.create_dataset(name, data=values, chunks=(4, 3, 10, 20), compression="gzip")
        file["packed"].attrs.update({"_FillValue": np.int16(-1), "scale_factor": 0.5, "add_offset": 7.0})
        file.update({"complex": COUNTS * (1 + 2j), "scalar": 5, "empty": np.zeros((0, 3))})
    return path


@pytest.fixture(scope="module")
def file(path):
    """The file as it is read from S3."""
    with pytest.MonkeyPatch.context() as patch, slow_store.serve(path.parents[1], latency_ms=0) as store:
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield hs.open(store.s3("bucket/a.h5"), storage_options=store.storage_options)


@contextmanager
def worker_killed(client, tmp_path, prefix, task=1):
    """Kills the worker that has computed the task of this number, before the scheduler hears of the result."""
    marker = tmp_path / "killed"

    class Killer(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if (start, finish) == ("executing", "memory") and key[0].startswith(prefix) and key[1] == task:
                with suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    os._exit(1)

    before = set(client.run(os.getpid).values())
    client.register_plugin(Killer(), name="killer")
    yield
    assert marker.exists()
    client.wait_for_workers(WORKERS, timeout=60)
    client.unregister_worker_plugin("killer")
    assert len(set(client.run(os.getpid).values()) - before) == 1


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_as_in_one_process(client, array, reductions, **options):
    found = array.reduce(*reductions, **options, client=client)
    for reduction, ours, expected in zip(reductions, found, array.reduce(*reductions, **options), strict=True):
        if expected.dtype.kind in "biu" or isinstance(reduction, Min | Max):
            assert_array_equal(ours, expected, strict=True)
        else:
            is_single = expected.dtype == "f4" or isinstance(reduction, ApplyMasks | CenterOfMass)
            assert_allclose(ours, expected, rtol=1e-6 if is_single else 1e-11, strict=True)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("name", ARRAYS)
def test_reductions_equal_those_of_one_process(client, file, name, options):
    axes = [None, (0, 1), (2, 3), 1, (0, 3)]
    kinds = [Sum, Min, Max, lambda axis: Std(axis, ddof=1)] + ([] if name == "wide" else [Mean])
    if name == "wide" and options != "plain":
        kinds.remove(Sum)
    reductions = [kind(axis) for kind in kinds for axis in axes]
    with dask.config.set({"hyperslab.task-size": file[name].nbytes // 18}):
        assert_as_in_one_process(client, file[name], reductions, **OPTIONS[options])
        if name != "wide":
            assert_as_in_one_process(
                client, file[name], [ApplyMasks(MASKS), CenterOfMass(MASKS[0])], **OPTIONS[options]
            )


def test_every_method_takes_a_client(client, file):
    view, values = file["counts"].view[1:, ::-3], COUNTS[1:, ::-3]
    for name in ("sum", "mean", "min", "max", "std"):
        assert_allclose(getattr(view, name)(axis=1, client=client), getattr(values, name)(axis=1), rtol=1e-12)
    assert_allclose(view.apply_masks(MASKS, client=client), np.einsum("abyx,kyx->abk", values, MASKS), rtol=1e-5)
    assert_allclose(view.center_of_mass(client=client), view.center_of_mass(), rtol=1e-6)
    assert file["packed"].sum(raw=True, client=client) == ARRAYS["packed"].sum()


def test_unusual_arrays(client, file):
    for name in ("scalar", "empty"):
        assert_as_in_one_process(client, file[name], [Sum(), Mean()])
    assert_as_in_one_process(client, file["complex"].view[:2], [Sum(), Mean(0), Sum((2, 3))])


def test_floats_are_the_same_in_every_run(client, file):
    first, second = (file["offset"].reduce(Sum(), Std(0), client=client) for _ in range(2))
    assert [result.tobytes() for result in first] == [result.tobytes() for result in second]


def test_wrong_arguments_are_refused(client, file):
    with pytest.raises(hs.ArgumentError, match="do not fit"):
        file["counts"].apply_masks(np.ones((2, 5)), client=client)
    with pytest.raises(hs.ArgumentError, match=r"distributed\.Client"):
        file["counts"].sum(client="tcp://127.0.0.1:1")


def test_a_reduction_outlives_a_worker(client, file, tmp_path):
    with worker_killed(client, tmp_path, "hyperslab-reduce", task=9):
        assert_as_in_one_process(client, file["counts"], [Sum((0, 1)), Max(), Std(), ApplyMasks(MASKS)])


def test_dask_arrays_are_read_by_workers(client, file):
    assert_array_equal(file["counts"].to_dask("20kB")[2:, 4].compute(scheduler=client), COUNTS[2:, 4])


def test_workers_refuse_a_file_that_was_replaced(client, path, tmp_path):
    array = hs.open(shutil.copy(path, tmp_path / "a.h5"))["counts"]
    array.sum()
    Path(shutil.copy(path, tmp_path / "b.h5")).replace(tmp_path / "a.h5")
    with pytest.raises(hs.StorageError, match="another version"):
        array.sum(client=client)
    with pytest.raises(hs.StorageError, match="another version"):
        hs.rechunk(array, tmp_path / "a.zarr", client=client)
    assert not (tmp_path / "a.zarr").exists()
    assert hs.open(tmp_path / "a.h5")["counts"].sum(client=client) == COUNTS.sum()


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="threads are counted through /proc")
def test_a_task_starts_no_threads(client, tmp_path):
    def most_threads(array):
        reading, most = threading.Thread(target=array.std), 0
        # It is opened here, within the task.
        assert array.size
        reading.start()
        while reading.is_alive():
            with suppress(OSError):
                names = [thread.read_text() for thread in Path("/proc/self/task").glob("*/comm")]
                most = max(most, names.count("hyperslab\n"))
            time.sleep(0.001)
        return most

    with (tmp_path / "scan.raw").open("wb") as sparse:
        sparse.truncate(1 << 27)
    assert client.submit(most_threads, hs.open_raw(tmp_path / "scan.raw", "f4", (256, 256))).result() == 0


def test_zarr_is_the_same_as_from_one_process_although_a_worker_dies(client, file, tmp_path):
    settings = {"chunks": (9, 10, 4, 4), "drop": ["scalar", "empty"], "max_memory": "32MB"}
    hs.rechunk(file, tmp_path / "alone.zarr", **settings)
    with worker_killed(client, tmp_path, "hyperslab-rechunk"):
        report = hs.rechunk(file, tmp_path / "shared.zarr", **settings, client=client)
    assert report.blocks > WORKERS
    assert files_in(tmp_path / "shared.zarr") == files_in(tmp_path / "alone.zarr")
    assert sorted(os.listdir(tmp_path)) == ["alone.zarr", "killed", "shared.zarr"]
    with pytest.raises(hs.ExistsError):
        hs.rechunk(file, tmp_path / "shared.zarr", **settings, client=client)


def test_zarr_through_a_temporary_copy(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.arange(64 * 512 * 512, dtype="i4").reshape(64, 512, 512)
    values.tofile("values.raw")
    hs.rechunk(hs.open_raw("values.raw", "i4", (512, 512)), "maps.zarr", chunks=(1, -1, -1))
    with dask.config.set({"hyperslab.task-size": "16MB"}):
        report = hs.rechunk("maps.zarr", "series.zarr", chunks=(-1, 32, 32), max_memory="16MB", client=client)
    assert report.arrays["/"].spills
    assert_array_equal(zarr.open_array("series.zarr")[...], values)


def test_zarr_on_s3_although_a_worker_dies(client, file, tmp_path, require):
    require(shutil.which("weed"), "SeaweedFS (`weed` on PATH; conda-forge has it as seaweedfs)")
    with seaweed.serve() as store:
        url, options = store.s3("bucket/a.zarr"), store.storage_options
        with worker_killed(client, tmp_path, "hyperslab-rechunk"):
            hs.rechunk(file, url, storage_options=options, client=client)
        written = hs.open(url, storage_options=options)
        for name, values in ARRAYS.items():
            assert_array_equal(written[name][...], values)
        assert written["counts"].sum(client=client) == COUNTS.sum()


@pytest.mark.parametrize("in_place", [False, True])
def test_strax_stores_although_a_worker_dies_after_its_commit(client, tmp_path, in_place):
    stores = [write_store(tmp_path / "old", run, [50, 0, 30, 70]) for run in "123"]
    settings = {"target_size": "500B", "compressor": "zstd"}
    alone = hs.rechunk(tmp_path / "old", tmp_path / "alone", **settings)
    with worker_killed(client, tmp_path, "hyperslab-rechunk"):
        where = {"in_place": True} if in_place else {"dest": tmp_path / "new"}
        reports = hs.rechunk(tmp_path / "old", **where, **settings, client=client)
    for (folder, rows), report, expected in zip(stores, reports, alone, strict=True):
        assert report.dest == tmp_path / ("old" if in_place else "new") / folder.name
        assert report.chunks == expected.chunks
        assert_array_equal(hs.open(report.dest)[:], rows)


def test_one_strax_store_and_one_that_is_in_the_way(client, tmp_path):
    (first, rows), (second, _) = (write_store(tmp_path / "old", run, [50, 30]) for run in "12")
    report = hs.rechunk(hs.open(first), tmp_path / "new", compressor="lz4", client=client)
    assert_array_equal(hs.open(report.dest)[:], rows)
    before = files_in(report.dest)
    for source, dest in [
        (first, tmp_path / "new"),
        (tmp_path / "old", tmp_path / "new"),
        (first, (tmp_path / "new").as_uri()),
    ]:
        with pytest.raises(hs.ExistsError):
            hs.rechunk(source, dest, compressor="zstd", client=client)
    assert files_in(report.dest) == before
    assert hs.open(tmp_path / "new" / second.name).attrs["compressor"] == "zstd"
