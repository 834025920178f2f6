"""What `rechunk` writes, as zarr-python and xarray read it."""

import json

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

import hyperslab as hs

COMPRESSORS = [None, "zstd:7", "gzip", "blosc", "lz4", "bz2", "none"]


@pytest.mark.parametrize("seed", range(150))
def test_any_array_comes_out_as_it_went_in(tmp_path, seed, random_values, assert_same):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(0 if seed % 10 == 0 else 1, 13, rng.integers(4)).tolist())
    values, version = random_values(rng, shape), 2 + seed % 2
    source = zarr.create_array(
        tmp_path / "in",
        shape=shape,
        dtype=values.dtype,
        chunks=rng.integers(3, 9, len(shape)).tolist(),
        zarr_format=int(rng.integers(2, 4)),
        attributes={"seed": seed, "list": [1]},
        **({"fill_value": values.ravel()[-1]} if values.size else {}),
    )
    written = tuple(slice(rng.integers(n // 2 + 1), None) for n in shape)
    source[written] = values[written]
    chunks = rng.integers(2, 9, len(shape)).tolist()
    shards = [n * int(rng.integers(1, 3)) for n in chunks] if version == 3 and shape and seed % 3 else None
    options = {"chunks": chunks, "shards": shards, "compressor": COMPRESSORS[seed % 7], "zarr_format": version}
    report = hs.rechunk(tmp_path / "in", tmp_path / "out", **options)

    copy = zarr.open_array(tmp_path / "out", mode="r")
    assert_same(copy[...], source[...])
    assert_same(copy.fill_value, source.fill_value)
    assert copy.chunks == report.arrays["/"].chunks == tuple(np.clip(shape, 1, chunks))
    assert (copy.metadata.zarr_format, copy.shards is None) == (version, shards is None)
    assert dict(copy.attrs) == dict(source.attrs)
    assert hs.verify(tmp_path / "in", tmp_path / "out").arrays == 1


def test_any_route_gives_the_same_values(tmp_path):
    routes = set()
    for seed in range(20):
        rng = np.random.default_rng(seed)
        values = rng.integers(0, 1000, rng.integers(60, 90, 3), "i4")
        values[: rng.integers(30)] = 0
        stored, chunks = (rng.integers(1, 4), *rng.integers(45, 60, 2)), (-1, *rng.integers(6, 14, 2))
        with h5py.File(tmp_path / f"{seed}.h5", "w") as file:
            file.create_dataset("a", data=values, chunks=tuple(stored), compression="gzip")
        view = np.s_[:, :, :] if seed % 3 else np.s_[::-1, 1:, ::2]
        source, dest = hs.open(tmp_path / f"{seed}.h5")["a"].view[view], tmp_path / f"{seed}.zarr"
        plan = hs.rechunk(source, dest, chunks=chunks, max_memory=int(rng.choice([200e3, 300e3, 1e6, 9e6]))).arrays["/"]
        np.testing.assert_array_equal(zarr.open_array(dest)[:], values[view])
        assert sorted(path.name for path in dest.iterdir()) == ["c", "zarr.json"]
        routes.add("copy" if plan.spills else "once" if plan.reads == 1 else "again")
    assert routes == {"copy", "once", "again"}


@pytest.fixture
def cube(tmp_path):
    with netCDF4.Dataset(tmp_path / "cube.nc", "w") as file:
        file.setncatts({"title": "é", "limit": np.inf, "levels": [1, 2], "empty": ""})
        for name, length in {"time": None, "lat": 60, "lon": 100, "letters": 4}.items():
            file.createDimension(name, length)
        file.createVariable("time", "f8", ("time",)).units = "days since 2020-01-01"
        file["time"][:] = np.arange(50)
        file.createVariable("lat", "f4", ("lat",))[:] = np.arange(60)
        sst = file.createVariable("sst", "i2", ("time", "lat", "lon"), "zlib", fill_value=-9, chunksizes=(1, 60, 100))
        sst[:] = np.random.default_rng(0).integers(-9, 99, (50, 60, 100))
        sst.setncatts({"scale_factor": 0.25, "coordinates": "height"})
        file.createVariable("short", "f4", ("time",), fill_value=1e20)[:3] = [0, 1, 2]
        file.createVariable("height", "f8")[...] = 2
        file.createVariable("zeros", "i4", ("lat",))[:] = 0
        file.createVariable("code", "S1", ("lat", "letters"), fill_value=b"-")[:2] = [list("abcd"), list("efgh")]
        file.createVariable("name", str, ("lat",))[:2] = np.array(["a", "€"], object)
        file.createGroup("inner").createVariable("lon", "u1", ("lat",))[:] = 7
    return tmp_path / "cube.nc"


@pytest.mark.parametrize("version", [2, 3])
def test_xarray_sees_the_same_dataset(cube, tmp_path, version):
    hs.rechunk(cube, tmp_path / "out", chunks={"time": -1, "lat": 32, "lon": 32}, zarr_format=version)
    hs.rechunk(tmp_path / "out", tmp_path / "other", zarr_format=5 - version)
    for store in ("out", "other"):
        for group in (None, "inner"):
            found = xr.open_zarr(tmp_path / store, group=group, consolidated=True)
            xr.testing.assert_identical(found, xr.open_dataset(cube, group=group))
        found = zarr.open_group(tmp_path / store)
        assert (found["sst"].chunks, found["sst"].fill_value, found["lat"].chunks) == ((50, 32, 32), -9, (60,))


# Attributes that xarray shows otherwise for Zarr: a compound, one that begins with `_nc`, and a NUL as `_FillValue`.
ODD_ATTRIBUTES = {"ref_tst_compounds4.nc", "test_gold.nc", "madis-sao.nc"}


def assert_decoded_alike(found, expected):
    """JSON has no float32, so xarray unpacks Zarr as float64 where it unpacks NetCDF as float32."""
    assert set(found.variables) == set(expected.variables)
    assert set(found.coords) == set(expected.coords)
    for name, variable in expected.variables.items():
        if variable.dtype == "f4" and found[name].dtype == "f8":
            np.testing.assert_allclose(found[name], variable, atol=1e-6 * float(abs(variable).fillna(0).max()))
        else:
            xr.testing.assert_equal(found.variables[name], variable)


@pytest.mark.parametrize("version", [2, 3])
def test_float32_packing_comes_out_as_from_xarrays_own_copy(tmp_path, version):
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(288.15), "_FillValue": np.int16(-9)}
    xr.Dataset({"t": ("x", np.arange(-30_000, 30_000, 3, "i2"), packing)}).to_netcdf(tmp_path / "in.nc")
    hs.rechunk(tmp_path / "in.nc", tmp_path / "ours", zarr_format=version)
    xr.load_dataset(tmp_path / "in.nc").to_zarr(tmp_path / "theirs", zarr_format=version)
    ours, theirs = (xr.load_dataset(tmp_path / name, engine="zarr") for name in ("ours", "theirs"))
    xr.testing.assert_identical(ours, theirs)
    assert ours.t.dtype == theirs.t.dtype
    assert [ours.t.encoding[name] for name in packing] == [value.item() for value in packing.values()]


@pytest.mark.filterwarnings("ignore")
def test_every_netcdf_file_of_the_corpus(corpus, tmp_path):
    compared = 0
    for number, path in enumerate(sorted(path for path in (corpus / "hdf5").rglob("*.nc*") if path.is_file())):
        if path.name == "f03tst_open_mem.nc":  # netCDF-C gives uninitialised memory for what was never written
            continue
        try:
            stored = {name: xr.load_dataset(path, group=name, decode_cf=False) for name in xr.open_groups(path)}
            decoded = xr.load_dataset(path)
        except Exception:  # xarray cannot read the source, so there is nothing to compare with
            continue
        if path.name == "ref_tst_compounds2.nc":
            with pytest.raises(hs.UnsupportedError, match=r"float64\[3, 2\] in Zarr"):
                hs.rechunk(path, tmp_path / "refused")
            continue
        compare = xr.testing.assert_equal if path.name in ODD_ATTRIBUTES else xr.testing.assert_identical
        for version in (2, 3):
            dest = tmp_path / f"{number}-{version}-{path.name}"
            hs.rechunk(path, dest, zarr_format=version, target_size="100kB")
            hs.verify(path, dest)
            for name, group in stored.items():
                compare(xr.open_zarr(dest, group=name, chunks=None, decode_cf=False), group)
            assert_decoded_alike(xr.open_zarr(dest, chunks=None), decoded)
        compared += 1
    assert compared > 70


def test_hdf5_types_that_netcdf_lacks(tmp_path):
    padded = np.array([(1, 2.5, b"ab")], np.dtype([("a", "i1"), ("b", ">f8"), ("c", "S3")], align=True))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["padded"], file["flag"], file["wave"], file["fixed"] = padded, [True, False], [1 + 2j], np.array([b"abc"])
        file["link"], file["nothing"] = np.array([file["flag"].ref], h5py.ref_dtype), h5py.Empty("f4")
        file["flag"].attrs.update({"CLASS": "IMAGE", "target": file["wave"].ref, "big": np.uint64(2**64 - 1)})
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
    with pytest.raises(hs.UnsupportedError, match=r"/ragged: not supported: .*sequence of int32 in Zarr; drop it"):
        hs.rechunk(tmp_path / "in.h5", tmp_path / "out")
    with pytest.raises(hs.NoSuchKeyError, match='did you mean "ragged"'):
        hs.rechunk(tmp_path / "in.h5", tmp_path / "out", drop="raged")
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5"]

    hs.rechunk(tmp_path / "in.h5", tmp_path / "out", drop=["ragged"])
    found = {name: array[...].tolist() for name, array in zarr.open_group(tmp_path / "out").arrays()}
    assert found == {
        "padded": padded.tolist(),
        "flag": [True, False],
        "wave": [1 + 2j],
        "fixed": ["abc"],
        "link": ["/flag"],
        "nothing": [],
    }
    assert zarr.open_array(tmp_path / "out/flag").dtype == bool
    assert dict(zarr.open_array(tmp_path / "out/flag").attrs) == {"CLASS": "IMAGE", "target": "/wave", "big": 2**64 - 1}
    hs.verify(tmp_path / "in.h5", tmp_path / "out", drop="ragged")
    hs.rechunk(tmp_path / "in.h5", tmp_path / "less", drop=["ragged", "flag@target"])
    assert "target" not in zarr.open_array(tmp_path / "less/flag").attrs


def test_a_dataset_that_is_longer_than_its_scale_stays_whole(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["x"], file["a"] = [1, 2], [5, 6, 7]
        file["x"].make_scale()
        file["a"].dims[0].attach_scale(file["x"])
    hs.rechunk(tmp_path / "in.h5", tmp_path / "out")
    assert xr.open_zarr(tmp_path / "out")["a"].values.tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("options", "chunks", "shards"),
    [
        ({}, (1, 60, 100), None),
        ({"chunks": {"lat": 7}}, (1, 7, 100), None),
        ({"chunks": (None, 999, 8)}, (50, 60, 8), None),
        ({"chunks": "10x6x-1"}, (10, 6, 100), None),
        ({"target_size": "50kB"}, (4, 60, 100), None),
        ({"target_size": 1000}, (1, 5, 100), None),
        ({"chunks": {"lon": 30}, "shards": {"time": 10, "lon": -1}}, (1, 60, 30), (10, 60, 120)),
        ({"shards": "100kB"}, (1, 60, 100), (8, 60, 100)),
    ],
)
def test_ways_to_ask_for_chunks(cube, tmp_path, options, chunks, shards):
    plan = hs.rechunk(cube, tmp_path / "out", dry_run=True, **options).arrays["/sst"]
    assert (plan.chunks, plan.shards) == (chunks, shards)
    assert list(tmp_path.iterdir()) == [cube]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chunks": {"latt": 7}}, 'no dimension "latt".*did you mean "lat"'),
        ({"chunks": (1, 2, 3, 4)}, "no array has 4 axes"),
        ({"chunks": {"lat": 0}}, "must be positive"),
        ({"chunks": (1.5, 2, 3)}, "takes integers"),
        ({"chunks": {"lat": 7}, "target_size": "1MB"}, "not both"),
        ({"chunks": {"lat": 7}, "shards": {"lat": 10}}, "10 is no multiple of 7"),
        ({"shards": "1MB", "zarr_format": 2}, "no shards"),
        ({"zarr_format": 1}, "2 or 3"),
        ({"compressor": "zstandard"}, "unknown compressor"),
        ({"compressor": "gzip:10"}, "from 0 to 9"),
        ({"chunks": {"time": -1}, "max_memory": "1MB"}, "/sst: writing one chunk needs .* of memory"),
    ],
)
def test_wishes_that_make_no_sense(cube, tmp_path, options, message):
    with pytest.raises(hs.ArgumentError, match=message):
        hs.rechunk(cube, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == [cube]


@pytest.mark.parametrize(("memory", "spills", "reads"), [("10MB", False, 1), ("600kB", False, 2), ("150kB", True, 1)])
def test_the_source_is_read_as_often_as_the_plan_says(cube, tmp_path, memory, spills, reads):
    source, before = hs.open(cube)["sst"], hs.stats()["bytes_decoded"]
    plan = hs.rechunk(source, tmp_path / "out", chunks=(-1, 10, 10), max_memory=memory).arrays["/"]
    assert (plan.spills, plan.reads) == (spills, reads)
    assert hs.stats()["bytes_decoded"] - before <= 1.2 * plan.nbytes * (reads + spills)
    assert json.loads((tmp_path / "out/zarr.json").read_text())["dimension_names"] == ["time", "lat", "lon"]


def test_the_command(cube, tmp_path, command):
    plan = command("rechunk", cube, tmp_path / "out", "--chunks", "time=-1,lat=10,lon=10", "--dry-run").stdout
    assert ["/sst", "(50,", "60,", "100)"] in [line.split()[:4] for line in plan.splitlines()]
    assert not (tmp_path / "out").exists()
    assert (
        "Zarr 2, gzip:5, 1 array"
        in command(
            "rechunk",
            cube,
            tmp_path / "out",
            "--path",
            "sst",
            "--chunks",
            "-1,5,5",
            "--zarr-format=2",
            "--compressor=gzip",
        ).stdout
    )
    assert zarr.open_array(tmp_path / "out").chunks == (50, 5, 5)
    command("verify", cube, tmp_path / "out", "--path", "sst")
    command("rechunk", cube, tmp_path / "bad", "--chunks", "time=", status=2)
    command("rechunk", cube, "--in-place", status=1)


def test_raw_frames(tmp_path, command):
    frames = np.random.default_rng(0).integers(0, 999, (12, 8, 8)).astype(">u2")
    for number, frame in enumerate(frames):
        (tmp_path / f"f{number}.raw").write_bytes(b"abc" + frame.tobytes())
    raw = ["--dtype", ">u2", "--sig-shape", "8,8", "--nav-shape", "3,4", "--frame-header", "3"]
    command("rechunk", tmp_path / "f*.raw", tmp_path / "out", "--chunks", "2,2,4,4", "--shards", "-1,-1,4,8", *raw)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out")[:], frames.reshape(3, 4, 8, 8))
    command("verify", tmp_path / "f*.raw", tmp_path / "out", *raw)


def test_a_pattern_of_frame_files_needs_no_hint_that_zarr_is_meant(tmp_path, command):
    values = np.arange(24).reshape(2, 3, 4)
    for number, frame in enumerate(values):
        np.save(tmp_path / f"{number}.npy", frame)
    hs.rechunk(tmp_path / "*.npy", tmp_path / "a")
    command("rechunk", tmp_path / "*.npy", tmp_path / "b")
    for name in "ab":
        np.testing.assert_array_equal(zarr.open_array(tmp_path / name)[:], values)
