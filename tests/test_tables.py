"""`group.table`, against NumPy."""

import csv

import h5py
import numpy as np
import pytest
import xarray as xr

import hyperslab as hs

ROWS, CHUNK = 5000, 100
RNG = np.random.default_rng(0)
COLUMNS = {
    "lat": np.linspace(59, 62, ROWS),
    "noise": RNG.random(ROWS).astype("f4").round(2),
    "ns": 1_600_000_000_000_000_000 + np.arange(ROWS),
    "conf": RNG.integers(0, 5, (ROWS, 2)).astype("i1"),
    "packed": RNG.integers(-1, 9, ROWS).astype("i2"),
}
PHYSICAL = COLUMNS | {"packed": np.where(COLUMNS["packed"] == -1, np.nan, COLUMNS["packed"] * 0.5 + 10)}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "track.h5"
    with h5py.File(path, "w") as file:
        for name, values in COLUMNS.items():
            file.create_dataset(f"beam/{name}", data=values, chunks=(CHUNK, *values.shape[1:]), compression="gzip")
        file["beam/packed"].attrs.update({"_FillValue": np.int16(-1), "scale_factor": 0.5, "add_offset": 10.0})
        file["short"] = [1, 2]
    return path


@pytest.mark.parametrize(
    "where",
    [
        {},
        {"lat": (60, 61)},
        {"lat": (70, 80)},
        {"noise": (0.1, 0.3), "lat": (None, 60.5)},
        {"ns": (1_600_000_000_000_000_003, 1_600_000_000_000_000_007)},
        {"packed": (10.5, 12)},
    ],
)
@pytest.mark.parametrize("raw", [False, True])
def test_rows_within_ranges(path, where, raw):
    columns, kept = COLUMNS if raw else PHYSICAL, np.ones(ROWS, bool)
    for name, (low, high) in where.items():
        kept &= (columns[name] >= (-np.inf if low is None else low)) & (columns[name] < high)
    table = hs.open(path)["beam"].table(list(columns), where=where, raw=raw)
    assert list(table) == list(columns)
    for name, values in columns.items():
        np.testing.assert_array_equal(table[name], values[kept], strict=True)


def test_only_chunks_with_a_match_are_read(path):
    beam, before = hs.open(path)["beam"], hs.stats()["bytes_decoded"]
    beam.table(["noise"], where={"lat": COLUMNS["lat"][[250, 350]]})
    assert hs.stats()["bytes_decoded"] - before == ROWS * 8 + 2 * CHUNK * 4


@pytest.mark.parametrize(
    ("columns", "where", "message"),
    [
        (["lat", "/short"], {}, "has 5000 rows"),
        (["lat"], {"conf": (0, 1)}, "one dimension"),
        (["lat"], {"lat": (61, 60)}, "from low to high"),
        (["lat"], {"lat": 60}, r"\(low, high\)"),
    ],
)
def test_refusals(path, columns, where, message):
    with pytest.raises(hs.ArgumentError, match=message):
        hs.open(path)["beam"].table(columns, where=where)


def test_the_command_writes_the_table_as_csv(command, path, tmp_path):
    command("read", path, "beam", "--columns", "ns,conf,packed", "--where", "lat=60:61", "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    kept = (COLUMNS["lat"] >= 60) & (COLUMNS["lat"] < 61)
    assert header == ["ns", "conf[0]", "conf[1]", "packed"]
    assert [int(row[0]) for row in rows] == COLUMNS["ns"][kept].tolist()
    np.testing.assert_array_equal([float(row[3]) for row in rows], PHYSICAL["packed"][kept])


def write_times(path, units, ticks=(0.25, -1, 86_400.000001), **attrs):
    with h5py.File(path, "w") as file:
        file["t"] = ticks
        file["t"].attrs.update({"units": units, "_FillValue": file["t"].dtype.type(-1), **attrs})
    return path


@pytest.mark.parametrize("ticks", [(0.25, -1, 6_400.000001), np.int32([7, 0, -9])])
@pytest.mark.parametrize(
    "units",
    [
        "seconds since 2018-01-01",
        "days since 1950-1-1 0:0:0",
        "hours since 2000-01-01T12:00:00Z",
        "minutes since 2000-01-01 12:30 +02:00",
        "milliseconds since 1970-01-01 00:00:00.5 UTC",
    ],
)
def test_times_equal_xarrays(command, tmp_path, units, ticks):
    path = write_times(tmp_path / "times.h5", units, ticks)
    expected = xr.load_dataset(path, engine="netcdf4").t.values
    np.testing.assert_array_equal(hs.open(path).table("t", decode_times=True)["t"], expected, strict=True)
    hs.rechunk(path, tmp_path / "copy.zarr")
    copied = hs.open(tmp_path / "copy.zarr").table("t", decode_times=True)["t"]
    np.testing.assert_array_equal(copied, expected, strict=True)
    command("read", path, "--columns", "t", "--decode-times", "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        np.testing.assert_array_equal(np.array([row["t"] for row in csv.DictReader(file)], "M8[ns]"), expected)


@pytest.mark.parametrize(
    ("units", "attrs"),
    [
        ("months since 2000-01-01", {}),
        ("days since 2000-01-01", {"calendar": "360_day"}),
        ("days since 2200-01-01", {}),
        ("hours since 2000-1-1 0:0:0 -6:00", {}),
    ],
)
def test_times_that_need_another_calendar_or_range_are_refused(tmp_path, units, attrs):
    with pytest.raises(hs.UnsupportedError, match="xarray"):
        hs.open(write_times(tmp_path / "times.h5", units, **attrs)).table("t", decode_times=True)


def test_one_table_from_many_files(path):
    kept = COLUMNS["lat"] < 59.01
    table = hs.table([path, path], ["ns"], {"lat": (None, 59.01)}, groups="beam", label=True)
    assert table["ns"].tolist() == 2 * COLUMNS["ns"][kept].tolist()
    assert set(zip(table["source"], table["group"], strict=True)) == {(str(path), "/beam")}


def test_large_integers_with_a_fill_value_are_never_rounded(command, tmp_path):
    ticks = 1_600_000_000_000_000_001 + np.arange(3)
    path = write_times(tmp_path / "a.h5", "nanoseconds since 1970-01-01", [*ticks, -1])
    file, where = hs.open(path), {"t": (None, ticks[2])}
    assert file.table("t", where)["t"].tolist() == ticks[:2].tolist()
    np.testing.assert_array_equal(
        file.table("t", decode_times=True)["t"], [*ticks.view("M8[ns]"), np.datetime64("NaT", "ns")]
    )
    command("read", path, "t", "--slice", ":3", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == list(map(str, ticks))
    with pytest.raises(hs.ArgumentError, match="raw values"):
        file.table("t")
    with pytest.raises(hs.ArgumentError, match="without rounding"):
        hs.table([path, write_times(tmp_path / "b.h5", "m", [1, 2])], "t", where)


def test_an_open_group_is_a_source_and_no_list_of_its_members(path):
    root = hs.open(path)
    for found in hs.table(root["beam"], "ns"), hs.table(root, "ns", groups="beam"):
        np.testing.assert_array_equal(found["ns"], COLUMNS["ns"])
