"""Indexing means what it means in NumPy, whatever the storage."""

import pickle

import h5py
import netCDF4
import numpy as np
import pytest

import hyperslab as hs


def random_part(rng, length, list_length):
    kind = rng.integers(10)
    if kind < 5 or not length:
        ends = [None if rng.random() < 0.3 else int(rng.integers(-length - 2, length + 3)) for _ in range(2)]
        return slice(*ends, [None, 1, 2, 3, 7, -1, -2, -5][rng.integers(8)])
    if kind < 7:
        return int(rng.integers(-length, length))
    if kind < 9:
        shape = [(list_length,), (list_length,), (1,), (2, 1)][rng.integers(4)]
        positions = rng.integers(-length, length, shape)
        return positions.tolist() if rng.random() < 0.5 else positions
    return rng.random(length) < 0.5


def random_key(rng, shape):
    list_length = rng.integers(6)
    parts = [random_part(rng, length, list_length) for length in shape]
    if len(shape) > 1 and rng.random() < 0.15:
        at = rng.integers(len(shape) - 1)
        parts[at : at + 2] = [rng.random(shape[at : at + 2]) < 0.4]
    start, stop = sorted(rng.integers(len(parts) + 1, size=2))
    if rng.random() < 0.3:
        parts[start:stop] = [...]
    elif rng.random() < 0.3:
        del parts[stop:]
    for extra in (None, True, False):
        if rng.random() < (0.15 if extra is None else 0.02):
            parts.insert(rng.integers(len(parts) + 1), extra)
    return tuple(parts)


def store(path, values, layout, rng):
    if layout.startswith("classic"):
        with netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_DATA") as file:
            names = [f"d{axis}" for axis in range(values.ndim)]
            for axis, (name, length) in enumerate(zip(names, values.shape, strict=True)):
                file.createDimension(name, None if layout == "classic records" and not axis else length)
            for name in ("a", "neighbour"):
                file.createVariable(name, values.dtype, names)[:] = values
    else:
        chunks = tuple(int(rng.integers(1, length + 1)) for length in values.shape)
        options = {
            "contiguous": {},
            "chunked": {"chunks": chunks},
            "packed": {"chunks": chunks, "shuffle": True, "compression": "gzip"},
        }
        with h5py.File(path, "w") as file:
            order = "<>"[rng.integers(2)]
            file.create_dataset("a", data=values.astype(values.dtype.newbyteorder(order)), **options[layout])
    return hs.open(path)["a"]


def check(array, values, key):
    try:
        expected = values[key]
    except IndexError:
        with pytest.raises(hs.BadIndexError):
            array[key]
        return
    found = array[key]
    assert type(found) is type(expected), key
    np.testing.assert_array_equal(found, expected, err_msg=str(key), strict=True)


LAYOUTS = ["classic", "classic records", "contiguous", "chunked", "packed"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(8))
def test_random_keys_and_views_of_views(tmp_path, layout, seed):
    rng = np.random.default_rng([seed, LAYOUTS.index(layout)])
    shape = tuple(rng.integers(1, 12, seed % 4 + 1))
    values = rng.permutation(np.prod(shape)).reshape(shape).astype(["u1", "i2", "f4", "i8"][rng.integers(4)])
    array = store(tmp_path / "a.dat", values, layout, rng)
    for _ in range(150):
        key = random_key(rng, shape)
        check(array, values, key)
        try:
            view = array.view[key]
        except IndexError:
            continue
        part = np.asarray(values[key])
        assert view.shape == part.shape
        check(view, part, random_key(rng, part.shape))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_large_enough_to_be_split_among_threads(tmp_path, layout):
    rng = np.random.default_rng(LAYOUTS.index(layout))
    values = np.arange(40 * 300 * 310, dtype="i4").reshape(40, 300, 310)
    array = store(tmp_path / "a.dat", values, layout, rng)
    for key in [
        ...,
        np.s_[::-1, 5],
        np.s_[..., 7],
        values % 1001 == 0,
        *(random_key(rng, values.shape) for _ in range(25)),
    ]:
        check(array, values, key)


def test_thirty_two_dimensions(tmp_path):
    values = np.arange(64, dtype="u2").reshape((2,) * 6 + (1,) * 26)
    array = store(tmp_path / "a.h5", values, "packed", np.random.default_rng(0))
    check(array, values, np.s_[1, ::-1, ..., 0])


@pytest.fixture
def small(tmp_path):
    return store(tmp_path / "small.nc", np.arange(12, dtype="i4").reshape(3, 4), "classic", None)


@pytest.mark.parametrize(
    "key",
    [3, -4, (0, 0, 0), 1.5, [0.5], (..., ...), [3], 10**30, np.ones(4, bool), np.s_[0.5:], np.uint64([2**64 - 1])],
)
def test_bad_keys_raise_index_errors(small, key):
    with pytest.raises(IndexError) as raised:
        small[key]
    assert isinstance(raised.value, hs.Error)


def test_errors_name_the_file_and_the_array(small):
    with pytest.raises(IndexError, match=r"small\.nc: /a: index 9 is out of bounds for axis 1 with size 4"):
        small[0, 9]
    with pytest.raises(ValueError, match="step cannot be zero"):
        small[::0]


def test_slices_are_clamped_however_large(small):
    assert small[-(10**30) : 10**30 : 10**30].tolist() == [[0, 1, 2, 3]]
    assert small[:: -(10**30)].tolist() == [[8, 9, 10, 11]]


def test_results_are_writable_and_arrays_iterate(small):
    values = np.asarray(small)
    values += 1
    assert [row.tolist() for row in small] == (values - 1).tolist()


def test_views_keep_names_and_pickle(small):
    columns = np.array([3, 0])
    view = small.view[1].view[columns]
    columns[:] = 1
    assert view.dims == ("d1",)
    assert pickle.loads(pickle.dumps(view))[:].tolist() == [7, 4]
