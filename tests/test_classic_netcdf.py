"""Classic NetCDF, against the netCDF4 package."""

import netCDF4
import numpy as np
import pytest

import hyperslab as hs

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def write(path, form, rng, record_variables):
    types = ["i1", "S1", "i2", "i4", "f4", "f8"] + (["u1", "u2", "u4", "i8", "u8"] if form.endswith("DATA") else [])
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.setncatts({"title": "Größe", "empty": "", "several": np.int16([1, -2, 3]), "one": 0.5})
        sizes = {"time": 5, "y": 3, "x": 7}
        for name, size in sizes.items():
            file.createDimension(name, None if name == "time" else size)
        for number in range(record_variables + 4):
            dims = ["time"] * (number < record_variables) + ["y", "x"][: rng.integers(3)]
            dtype = np.dtype(types[rng.integers(len(types))])
            variable = file.createVariable(f"v{number}", dtype, dims)
            variable.units = "m"
            values = rng.integers(1, 100, [sizes[dim] for dim in dims])
            variable[...] = values.astype("u1").view("S1") if dtype.kind == "S" else values


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("record_variables", [0, 1, 2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_random_files(tmp_path, form, record_variables, seed):
    path = tmp_path / "random.nc"
    write(path, form, np.random.default_rng(seed), record_variables)
    with netCDF4.Dataset(path) as reference, hs.open(path) as file:
        reference.set_auto_maskandscale(False)
        assert list(file) == list(reference.variables)
        assert file.dimensions == {name: len(dim) for name, dim in reference.dimensions.items()}
        np.testing.assert_equal(dict(file.attrs), reference.__dict__)
        for name, variable in reference.variables.items():
            assert (file[name].dims, dict(file[name].attrs)) == (variable.dimensions, {"units": "m"})
            np.testing.assert_array_equal(file[name][...], variable[...], strict=True)
            if variable.dtype.kind != "S":
                assert file[name].fill_value == variable.dtype.type(netCDF4.default_fillvals[variable.dtype.str[1:]])


@pytest.fixture
def sample(tmp_path):
    write(tmp_path / "sample.nc", FORMATS[0], np.random.default_rng(0), 2)
    return tmp_path / "sample.nc"


def test_a_streamed_file_takes_its_record_count_from_its_size(sample):
    expected = hs.open(sample)["v1"][...]
    content = sample.read_bytes()
    sample.write_bytes(content[:4] + b"\xff" * 4 + content[8:])
    np.testing.assert_array_equal(hs.open(sample)["v1"][...], expected, strict=True)


def test_a_header_longer_than_the_first_read(tmp_path):
    with netCDF4.Dataset(tmp_path / "long.nc", "w", format=FORMATS[0]) as file:
        file.history = "x" * 300_000
        file.createVariable("last", "i4")[...] = 7
    file = hs.open(tmp_path / "long.nc")
    assert (len(file.attrs["history"]), file["last"][()]) == (300_000, 7)


def test_a_truncated_file_is_refused_and_not_padded(sample):
    sample.write_bytes(sample.read_bytes()[:-8])
    with pytest.raises(hs.CorruptError, match=r"sample\.nc: /v1: truncated"):
        hs.open(sample)["v1"][...]


def test_damage_anywhere_gives_our_errors_only(sample):
    content, rng, refused = sample.read_bytes(), np.random.default_rng(1), 0
    for _ in range(500):
        damaged = bytearray(content[: rng.integers(len(content) * 3) + 1])
        damaged[rng.integers(len(damaged))] ^= 1 << rng.integers(8)
        sample.write_bytes(damaged)
        try:
            file = hs.open(sample)
            file.read(list(file))
        except hs.Error as error:
            refused += 1
            assert "internal" not in str(error)  # noqa: PT017
    assert refused > 100
