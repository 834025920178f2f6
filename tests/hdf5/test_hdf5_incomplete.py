"""Files that a writer has not closed, and virtual datasets that lack their sources."""

import pickle
import shutil
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hdf5.checks import assert_file_reads_like_h5py

import hyperslab as hs

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="a file that is locked cannot be copied")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def crash(file, path):
    """The file as its writer would leave it if it were killed now."""
    return shutil.copy(file.filename, path.with_name("crashed.h5"))


def refused(cause):
    return pytest.raises(hs.CorruptError, match=f"{cause}.*allow_incomplete=True.*--allow-incomplete")


@pytest.mark.parametrize("version", ["earliest", "v108", "latest"])
def test_a_live_writer_may_have_newer_values(path, version, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    with h5py.File(path, "w", libver=version, locking=True) as file:
        dataset = file.create_dataset("a", data=[1, 2], chunks=(2,))
        file.flush()
        dataset[:] = [3, 4]
        with refused("open for writing"):
            hs.open(path)
        assert hs.open(path, allow_incomplete=True)["a"][:].tolist() == [1, 2]
    assert hs.open(path)["a"][:].tolist() == [3, 4]


@pytest.mark.parametrize("version", ["earliest", "v108", "latest"])
@pytest.mark.parametrize("user_block", [0, 512])
def test_a_writer_that_crashed_between_flushes(path, version, user_block):
    with h5py.File(path, "w", libver=version, userblock_size=user_block) as file:
        file["old"], file["kept"] = np.full(50_000, 1), np.full(50_000, 2)
        file.flush()
        del file["old"]
        file["new"], file["more"] = np.full(50_000, 3), np.full(50_000, 4)
        crashed = crash(file, path)
    with refused("without closing"):
        hs.open(crashed)
    ours = hs.open(crashed, allow_incomplete=True)
    assert (ours["kept"][0], ours["old"][0]) == (2, 3)


@pytest.mark.parametrize("version", ["earliest", "v108", "swmr"])
@pytest.mark.parametrize("user_block", [0, 512])
def test_what_was_flushed_is_read_and_what_was_cached_is_no_fill(path, version, user_block):
    with h5py.File(path, "w", libver=version.replace("swmr", "latest"), userblock_size=user_block) as file:
        dataset = file.create_dataset("a", (4,), "i4", chunks=(2,), compression="gzip")
        file.create_dataset("plain", (4,), "i4")
        if version == "swmr":
            file.swmr_mode = True
        dataset[:2] = 1
        file.flush()
        dataset[2:] = 2
        crashed = crash(file, path)
        if version == "swmr":
            assert hs.open(path)["a"][:2].tolist() == [1, 1]
    assert hs.open(crashed)["a"][:2].tolist() == [1, 1]
    for name in ["a", "plain"]:
        with refused("has not stored this part"):
            hs.open(crashed)[name][:]
    with h5py.File(crashed, swmr=version == "swmr") as theirs:
        assert hs.open(crashed, allow_incomplete=True)["a"][:].tolist() == theirs["a"][:].tolist() == [1, 1, 0, 0]


def test_a_synced_netcdf_file_with_a_grid_mapping(path):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time")
        file.createVariable("a", "f4", "time")[:2] = 1
        file.createVariable("crs", "i4").grid_mapping_name = "latitude_longitude"
        file.sync()
        crashed = shutil.copy(path, path.with_name("crashed.nc"))
    with xr.open_dataset(crashed, engine="netcdf4") as theirs:
        xr.testing.assert_identical(xr.open_dataset(crashed, engine="hyperslab").load(), theirs)


def test_locks_are_shared_with_readers_given_back_and_can_be_turned_off(path, monkeypatch):
    with h5py.File(path, "w", locking=True) as file:
        file["a"] = [1]
        file.flush()
        crashed = crash(file, path)
        monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
        assert hs.open(path)["a"][0] == 1
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING")
    with h5py.File(crashed, locking=True):
        ours = hs.open(crashed)["a"]
    with h5py.File(crashed, "r+", locking=True) as file:
        assert file["a"].shape == ours.shape


def test_a_file_that_is_linked_to_is_held_to_the_same_rule(path):
    with h5py.File(path.with_name("top.h5"), "w") as file:
        file["link"] = h5py.ExternalLink("a.h5", "a")
    with h5py.File(path, "w", libver="latest") as file:
        file["a"] = [1]
        file.flush()
        with refused(r"a\.h5.*open for writing"):
            hs.open(path.with_name("top.h5"))["link"]
        assert hs.open(path.with_name("top.h5"), allow_incomplete=True)["link"][0] == 1


@pytest.fixture
def master(path):
    """Two rows from each of a source that is whole, one that is short, a missing dataset and a missing file."""
    with h5py.File(path.with_name("data.h5"), "w") as file:
        file["whole"] = np.ones((2, 3), "i4")
        file.create_dataset("short", data=np.full((1, 3), 2, "i2"), chunks=(1, 3), maxshape=(None, 3), fillvalue=-2)
    layout = h5py.VirtualLayout((9, 3), "i4")
    for n, names in enumerate([("data.h5", "whole"), ("data.h5", "short"), ("data.h5", "lost"), ("lost.h5", "whole")]):
        layout[2 * n : 2 * n + 2] = h5py.VirtualSource(*names, (3, 3))[:2]
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("a", layout, fillvalue=-1)
    return path


def test_only_the_elements_without_a_source_are_refused(master):
    ours = hs.open(master)["a"]
    assert ours[[0, 1, 2, 8], 0].tolist() == [1, 1, 2, -1]
    with refused("smaller than its mapping"):
        ours[3]
    for row, source in {4: "data.h5:lost", 7: "lost.h5:whole"}.items():
        with pytest.raises(FileNotFoundError, match=f"{source} does not exist.*allow_incomplete"):
            ours[row]
    assert_file_reads_like_h5py(master, allow_incomplete=True)


def test_every_front_end_can_allow_it(master, command):
    expected, output = [1, 1, 2, -2, -1, -1, -1, -1, -1], master.with_name("a.npy")
    assert pickle.loads(pickle.dumps(hs.open(master, allow_incomplete=True)["a"]))[:, 0].tolist() == expected
    opened, copy = hs.open(master, allow_incomplete=True), master.with_name("a.zarr")
    assert hs.table([opened, opened], "a", raw=True)["a"][:, 0].tolist() == 2 * expected
    hs.rechunk(opened, copy)
    assert hs.verify(opened, copy).arrays == 1
    assert "--allow-incomplete" in command("read", master, "a", "-o", output, status=1).stderr
    command("read", master, "a", "-o", output, "--allow-incomplete")
    assert np.load(output)[:, 0].tolist() == expected


def test_a_source_that_is_no_dataset(path):
    with h5py.File(path, "w") as file:
        layout = h5py.VirtualLayout((3,), "i4")
        layout[:] = h5py.VirtualSource(".", file.create_group("g").name, (3,))
        file.create_virtual_dataset("a", layout)
    with pytest.raises(hs.CorruptError, match="no dataset"):
        hs.open(path, allow_incomplete=True)["a"][:]


def test_a_mask_that_avoids_a_missing_source_is_read(path):
    values, layout = np.arange(3000.0).reshape(50, 60), h5py.VirtualLayout((50, 60), "f8")
    with h5py.File(path, "w") as file:
        file["whole"] = values
        for start, source in [(0, "."), (21, "lost.h5"), (42, ".")]:
            layout[:, start : start + 21] = h5py.VirtualSource(source, "whole", values.shape)[:, start : start + 21]
        file.create_virtual_dataset("a", layout)
    mask = np.random.default_rng(0).random(values.shape) < 0.7
    mask[:, 21:42] = False
    np.testing.assert_array_equal(hs.open(path)["a"][mask], values[mask])
    mask[17, 41] = True
    with pytest.raises(FileNotFoundError, match=r"lost\.h5"):
        hs.open(path)["a"][mask]
