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


@pytest.fixture
def pair(tmp_path):
    with netCDF4.Dataset(tmp_path / "pair.nc", "w", format=FORMATS[0]) as file:
        file.createDimension("dim", 3)
        file.createVariable("t_a", "i4", "dim")[:], file.createVariable("t_b", "i4", "dim")[:] = 1, 2
    return tmp_path / "pair.nc"


def test_names_that_are_not_utf8_stay_apart(pair):
    pair.write_bytes(pair.read_bytes().replace(b"t_a", b"t_\xe8").replace(b"t_b", b"t_\xe9"))
    assert {name: array[0] for name, array in hs.open(pair).items()} == {r"t_\xe8": 1, r"t_\xe9": 2}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(b"t_b", b"t_a", "two variables"), (b"dim\0\0\0\0\3", b"dim\0\0\0\0\4", "within what comes before")],
)
def test_a_header_that_contradicts_itself(pair, old, new, cause):
    pair.write_bytes(pair.read_bytes().replace(old, new))
    with pytest.raises(hs.CorruptError, match=cause):
        hs.open(pair)


def test_records_that_overlap(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=FORMATS[0]) as file:
        file.createDimension("time", None), file.createDimension("dim", 3)
        file.createVariable("a", "i4", ("time", "dim"))[:2], file.createVariable("b", "i4", "time")[:2] = 1, 2
    (tmp_path / "a.nc").write_bytes((tmp_path / "a.nc").read_bytes().replace(b"dim\0\0\0\0\3", b"dim\0\0\0\0\2"))
    with pytest.raises(hs.CorruptError, match="next record"):
        hs.open(tmp_path / "a.nc")


def test_variables_without_records_may_share_an_offset(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=FORMATS[0]) as file:
        (
            file.createDimension("time", None),
            file.createVariable("a", "i4", "time"),
            file.createVariable("b", "i4", "time"),
        )
    header = (tmp_path / "a.nc").read_bytes()
    (tmp_path / "a.nc").write_bytes(header[:-4] + len(header).to_bytes(4))
    assert hs.open(tmp_path / "a.nc")["b"][:].tolist() == []
