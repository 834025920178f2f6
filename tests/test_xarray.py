"""`engine="hyperslab"`, against xarray's netcdf4 engine."""

import pickle
import warnings

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from make_granules import make_atl03, make_atl23, make_cube
from slow_store import serve

import hyperslab as hs

HEIGHTS = "gt1l/heights"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("xarray") / "bucket"
    folder.mkdir()
    make_atl03(folder / "atl03.h5", mb=40)
    make_atl23(folder / "atl23.h5")
    make_cube(folder / "cube.nc", mb=0.1, grid=(36, 72))
    return folder


def ours(path, **options):
    return xr.open_dataset(path, engine="hyperslab", **options)


def theirs(path, **options):
    return xr.load_dataset(path, engine="netcdf4", **options)


def decoded_bytes(work):
    before = hs.stats()["bytes_decoded"]
    work()
    return hs.stats()["bytes_decoded"] - before


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"decode_cf": False},
        {"decode_times": False},
        {"mask_and_scale": False},
        {"drop_variables": "lat"},
        {"decode_times": xr.coders.CFDatetimeCoder(use_cftime=True)},
        {"chunks": {}},
    ],
)
def test_decoding_options_mean_the_same(folder, options):
    found, expected = ours(folder / "cube.nc", **options), theirs(folder / "cube.nc", **options)
    xr.testing.assert_identical(found, expected)
    assert found.dtypes == expected.dtypes
    assert found.encoding["unlimited_dims"] == {"time"}


def test_every_netcdf_file_of_the_corpus_is_identical(corpus):
    compared = 0
    for path in sorted(path for path in (corpus / "hdf5").rglob("*.nc*") if path.is_file()):
        if path.name == "f03tst_open_mem.nc":  # netCDF-C gives uninitialised memory for what was never written
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                groups = {name: group.load() for name, group in xr.open_groups(path, engine="netcdf4").items()}
            except Exception:
                continue
            found = xr.open_groups(path, engine="hyperslab")
            assert list(found) == list(groups), path
            for name, expected in groups.items():
                own = found[name].drop_vars(set(found[name].coords) - set(expected.variables))
                xr.testing.assert_identical(own, expected)
        compared += 1
    assert compared > 50


def test_opening_reads_only_index_coordinates_and_selecting_only_its_chunks(folder):
    opened = []
    assert decoded_bytes(lambda: opened.append(ours(folder / "cube.nc"))) == 0
    cube, expected = opened[0], theirs(folder / "cube.nc")
    points = {name: xr.DataArray([1, 5], dims="point") for name in ("time", "lat", "lon")}
    for index in ({"time": [7, 2], "lat": [3, 1, 3], "lon": slice(None, None, -2)}, points):
        assert decoded_bytes(cube.isel(index).load) == 2 * 36 * 72 * 2
        xr.testing.assert_identical(cube.isel(index), expected.isel(index))


def test_dask_blocks_follow_the_chunks_and_datasets_pickle(folder, tmp_path):
    cube = pickle.loads(pickle.dumps(ours(folder / "cube.nc", chunks={})))
    assert cube.sst.data.chunksize == (1, 36, 72)
    xr.testing.assert_identical(cube.compute(), theirs(folder / "cube.nc"))
    cube.to_netcdf(tmp_path / "copy.nc")
    xr.testing.assert_identical(theirs(tmp_path / "copy.nc"), theirs(folder / "cube.nc"))


def test_many_files(folder, tmp_path):
    cube = theirs(folder / "cube.nc")
    for number, part in enumerate((slice(0, 5), slice(5, None))):
        cube.isel(time=part).to_netcdf(tmp_path / f"{number}.nc")
    xr.testing.assert_identical(xr.open_mfdataset(str(tmp_path / "*.nc"), engine="hyperslab").compute(), cube)


@pytest.mark.parametrize("group", [None, "gt1l"])
def test_trees(folder, group):
    with xr.open_datatree(folder / "atl03.h5", engine="netcdf4", group=group) as expected:
        xr.testing.assert_identical(xr.open_datatree(folder / "atl03.h5", engine="hyperslab", group=group), expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "i8", "u2"])
@pytest.mark.parametrize(
    "units",
    ["seconds since 2018-01-01", "days since 1900-01-01 12:00 +02:00", "ns since 2000-01-01", "hours since 1-1-1"],
)
@pytest.mark.filterwarnings("ignore")
def test_times_equal_xarrays_bit_for_bit(tmp_path, dtype, units):
    rng = np.random.default_rng(0)
    ticks = rng.uniform(0 if dtype == "u2" or "1-1-1" in units else -6e4, 6e4, 600_000 if "2018" in units else 99)
    units = units.replace("ns ", "nanoseconds ")
    with netCDF4.Dataset(tmp_path / "times.nc", "w") as file:
        file.createDimension("n", len(ticks))
        variable = file.createVariable("t", dtype, ("n",), fill_value=None if "1-1-1" in units else 7)
        variable.units = units
        variable[:] = np.append(ticks[1:], 7).astype(dtype)
    xr.testing.assert_identical(ours(tmp_path / "times.nc").load(), theirs(tmp_path / "times.nc"))


@pytest.mark.filterwarnings("ignore")
def test_times_past_the_range_of_nanoseconds_do_not_wrap(tmp_path):
    far = ("t", [0.0, 200_000.0], {"units": "days since 2000-01-01"})
    xr.Dataset({"t": far, "also": far}).to_netcdf(tmp_path / "far.nc")
    xr.testing.assert_identical(ours(tmp_path / "far.nc").load(), theirs(tmp_path / "far.nc"))
    with pytest.raises(hs.UnsupportedError, match="outside the years"):
        ours(tmp_path / "far.nc", drop_variables=iter(["t"])).load()


def test_timedeltas_keep_their_unit(tmp_path):
    xr.Dataset({"wait": ("n", np.array([1, 200_000 * 86_400], "m8[s]"))}).to_netcdf(tmp_path / "waits.nc")
    assert ours(tmp_path / "waits.nc").wait.values.tolist() == theirs(tmp_path / "waits.nc").wait.values.tolist()


def test_hyperslices_cut_named_coordinates_with_their_axes(tmp_path):
    xr.Dataset({"v": (("t", "n"), np.eye(6))}, {"lat": ("n", np.arange(6))}).to_netcdf(tmp_path / "swath.nc")
    assert ours(tmp_path / "swath.nc", hyperslices=[[0, 2], [3, 5]]).v.lat.values.tolist() == [3, 4]


@pytest.mark.parametrize("beam", ["beam_1", "beam_3"])
def test_coordinates_in_the_parent_group(folder, beam):
    path, group = folder / "atl23.h5", f"mid_latitude/{beam}"
    grids = ours(path, group=group)
    assert grids.dot_dfw.dims == grids.latitude.dims + grids.longitude.dims
    np.testing.assert_array_equal(grids.dot_dfw.longitude, np.linspace(-179.5, 179.5, 360))
    xr.testing.assert_identical(grids.drop_vars(["latitude", "longitude"]), theirs(path, group=group))
    assert not ours(path, group=group, decode_coords=False).coords
    xr.testing.assert_equal(xr.open_datatree(path, engine="hyperslab")[group].dot_dfw.variable, grids.dot_dfw.variable)


@pytest.mark.parametrize("names", ["y x", "/y /outer/x", "../../y, ../x absent", "x y"])
def test_ties_between_axes_follow_the_attribute(tmp_path, names):
    with h5py.File(tmp_path / "square.h5", "w") as file:
        file["y"], file["outer/x"], file["outer/inner/z"] = [1, 2, 3], [4, 5, 6], np.eye(3)
        file["outer/inner/z"].attrs["coordinates"] = names
    z = ours(tmp_path / "square.h5", group="/outer/inner/").z
    assert z.dims == (z.x.dims + z.y.dims if names == "x y" else z.y.dims + z.x.dims)
    assert (z.y.values.tolist(), z.x.values.tolist()) == ([1, 2, 3], [4, 5, 6])


def test_h5coro_keywords(folder):
    calls = []
    heights = ours(
        f"file://{folder}/atl03.h5",
        group=f"/{HEIGHTS}/",
        pick_variables=["delta_time", "h_ph", "lat_ph", "signal_conf_ph", "unknown"],
        drop_variables=["lat_ph"],
        hyperslices=[[100, 10**9], [1, 3]],
        col_coords={"signal_conf_ph": ("delta_time", "surface")},
        col_convs={"delta_time": lambda seconds: calls.append(seconds) or seconds * 2},
        multi_process=True,
        verbose=False,
        log_level="ERROR",
    )
    assert set(heights.variables) == {"delta_time", "h_ph", "signal_conf_ph"}
    assert heights.signal_conf_ph.dims == ("delta_time", "surface")
    with h5py.File(folder / "atl03.h5") as file:
        np.testing.assert_array_equal(calls, [file[HEIGHTS]["delta_time"][100:]])
        np.testing.assert_array_equal(heights.delta_time, calls[0] * 2, strict=True)
        np.testing.assert_array_equal(heights.signal_conf_ph, file[HEIGHTS]["signal_conf_ph"][100:, 1:3])


def test_hyperslices_cut_coordinates_with_their_axes(folder):
    expected = theirs(folder / "cube.nc").isel(time=slice(2, 4), lat=slice(10, 12))
    xr.testing.assert_identical(ours(folder / "cube.nc", hyperslices=[[2, 4], [10, 12]]), expected)


def test_mistakes_are_errors_and_not_empty_datasets(folder):
    with pytest.raises(KeyError, match='did you mean "heights"'):
        ours(folder / "atl03.h5", group="gt1l/height")
    with pytest.raises(TypeError, match="pick_variable"):
        ours(folder / "atl03.h5", pick_variable=["h_ph"])


@pytest.fixture(scope="module")
def store(folder):
    with serve(folder.parent, latency_ms=30) as store:
        yield store


def test_loading_from_a_server_does_not_wait_for_each_variable(folder, store):
    heights = ours(store.s3("bucket/atl03.h5"), group=HEIGHTS, storage_options=store.storage_options)
    store.reset()
    xr.testing.assert_identical(heights.load(), theirs(folder / "atl03.h5", group=HEIGHTS))
    assert store.stats()["chain"] <= 8 < len(heights.variables)


def test_one_variable_from_a_server_does_not_bring_the_others(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    heights = ours("bucket/atl03.h5", group=HEIGHTS, credentials={"accessKeyId": "test", "secretAccessKey": "test"})
    assert decoded_bytes(heights.h_ph.variable.load) < 1.1 * heights.h_ph.nbytes


@pytest.mark.parametrize("time", [0, [1, 0, 1], slice(None, None, -1), []])
def test_lists_and_steps_in_any_order(folder, time):
    picks = {"time": time, "lat": [30, -1, 4, 4], "lon": slice(60, 3, -7)}
    xr.testing.assert_identical(ours(folder / "cube.nc").isel(picks), theirs(folder / "cube.nc").isel(picks))
