"""Saving a dataset that `engine="hyperslab"` has opened."""

import os
import pickle
import subprocess
import sys

import fsspec
import h5py
import numpy as np
import pytest
import xarray as xr

import hyperslab as hs

DATASET = xr.Dataset({"a": (("x", "y"), np.arange(600.0).reshape(20, 30))}, {"x": np.arange(20)})
WRITERS = {
    "netcdf4": lambda dataset, path: dataset.to_netcdf(path, engine="netcdf4"),
    "h5netcdf": lambda dataset, path: dataset.to_netcdf(path, engine="h5netcdf"),
    "classic": lambda dataset, path: dataset.to_netcdf(path=str(path), format="NETCDF3_64BIT"),
    "append": lambda dataset, path: dataset.to_netcdf(path, "a"),
    "array": lambda dataset, path: dataset.a[3:].to_netcdf(path),
    "dask": lambda dataset, path: (dataset.chunk(x=5) + 1).to_netcdf(path, compute=False),
    "tree": lambda dataset, path: xr.DataTree.from_dict({"child": dataset}).to_netcdf(path),
    "many": lambda dataset, path: xr.save_mfdataset([dataset.chunk()], [path]),
}


@pytest.fixture
def path(tmp_path):
    DATASET.to_netcdf(tmp_path / "a.nc")
    return tmp_path / "a.nc"


def ours(path, **options):
    return xr.open_dataset(path, engine="hyperslab", **options)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_lazy_dataset_is_not_saved_over_its_own_file(path, write):
    with ours(path) as dataset, pytest.raises(PermissionError, match=r"a\.nc: a lazy dataset still reads"):
        write(dataset, path)
    with pytest.raises(hs.AccessError):
        write(dataset, path)
    xr.testing.assert_identical(dataset, DATASET)


def test_the_file_is_known_by_any_name(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    dataset = ours("a.nc")
    os.link(path, path.with_name("same.nc"))
    monkeypatch.chdir(path.parent.parent)
    with pytest.raises(hs.AccessError):
        dataset.to_netcdf(f"{path.parent.name}/same.nc")


@pytest.mark.parametrize("opener", [open, fsspec.filesystem("file").open], ids=["built-in", "fsspec"])
def test_the_file_behind_a_file_object_is_protected(path, opener):
    with opener(str(path), "rb") as file, pytest.raises(hs.AccessError):
        ours(file).to_netcdf(path)
    xr.testing.assert_identical(ours(path), DATASET)


@pytest.mark.parametrize("is_virtual", [False, True], ids=["link", "virtual"])
def test_the_files_that_a_file_refers_to_are_protected(tmp_path, is_virtual):
    with h5py.File(tmp_path / "part.h5", "w") as part, h5py.File(tmp_path / "master.h5", "w") as master:
        part["a"] = DATASET.a.values
        if is_virtual:
            layout = h5py.VirtualLayout(DATASET.a.shape, "f8")
            layout[...] = h5py.VirtualSource("part.h5", "a", DATASET.a.shape)
            master.create_virtual_dataset("a", layout)
        else:
            master["a"] = h5py.ExternalLink("part.h5", "a")
    dataset = ours(tmp_path / "master.h5")
    with pytest.raises(hs.AccessError):
        dataset.to_netcdf(tmp_path / "part.h5")
    for _ in range(2):
        dataset.to_netcdf(tmp_path / "other.nc")
    np.testing.assert_array_equal(ours(tmp_path / "other.nc").a, DATASET.a)


def test_a_dataset_from_a_pickle_is_protected_too(path):
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).to_netcdf(sys.argv[1])"
    done = subprocess.run([sys.executable, "-c", script, path], input=pickle.dumps(ours(path)), capture_output=True)
    assert b"a lazy dataset still reads" in done.stderr
    xr.testing.assert_identical(ours(path), DATASET)


def test_loaded_values_go_anywhere_and_lazy_ones_elsewhere(path):
    dataset = ours(path)
    dataset.to_netcdf(path.with_name("b.nc"))
    (dataset.compute() + 1).to_netcdf(path)
    xr.testing.assert_identical(ours(path), DATASET + 1)
    xr.testing.assert_identical(ours(path.with_name("b.nc")), DATASET)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_group_is_not_removed_under_its_dataset(tmp_path):
    store = tmp_path / "a.zarr"
    DATASET.to_zarr(store, group="old", consolidated=False)
    dataset = ours(store, group="old")
    for group in ("old", None):
        with pytest.raises(hs.AccessError):
            dataset.to_zarr(store, mode="w", group=group)
    dataset.to_zarr(store, mode="w", group="new", consolidated=False)
    xr.testing.assert_identical(ours(store, group="new"), DATASET)


@pytest.mark.parametrize("chunks", [None, {}, "auto"])
def test_text_of_variable_length_is_as_with_netcdf4(tmp_path, chunks):
    xr.Dataset({"name": ("x", np.array(["a", "", "größer"], object)), "one": "text"}).to_netcdf(tmp_path / "a.nc")
    found, expected = ours(tmp_path / "a.nc", chunks=chunks), xr.load_dataset(tmp_path / "a.nc", engine="netcdf4")
    xr.testing.assert_identical(found, expected)
    assert found.dtypes == expected.dtypes


@pytest.mark.parametrize(
    "settings",
    [{"zlib": True, "complevel": 7, "fletcher32": True}, {"zlib": True, "shuffle": False}, {"compression": "zstd"}],
)
def test_compression_survives_saving(tmp_path, settings):
    DATASET.to_netcdf(tmp_path / "a.nc", encoding={"a": settings | {"chunksizes": (10, 15)}})
    ours(tmp_path / "a.nc").to_netcdf(tmp_path / "b.nc")
    before, after = (xr.load_dataset(tmp_path / name, engine="netcdf4").a.encoding for name in ("a.nc", "b.nc"))
    assert after["complevel"] > 0
    np.testing.assert_equal(after | {"source": ""}, before | {"source": ""})
