"""Corners of the format that h5py does not write unasked, and damage that libhdf5 refuses."""

import ctypes

import h5py
import numpy as np
import pytest
from h5py import h5t
from hdf5.checks import assert_file_reads_like_h5py, assert_same

import hyperslab as hs

LIBRARY = ctypes.CDLL(h5py.h5p.__file__)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def predefined(name):
    library = LIBRARY.H5Tcopy
    library.restype = ctypes.c_int64
    return h5t.typewrap(library(ctypes.c_int64.in_dll(LIBRARY, f"H5T_{name}_g")))


def create(file, name, type_id, shape, plist=None):
    return h5py.h5d.create(file.id, name.encode(), type_id, h5py.h5s.create_simple(shape), dcpl=plist)


@pytest.mark.parametrize("name", ["F32LE", "F32BE", "F64LE", "F64BE"])
def test_the_complex_class(path, name):
    type_id = predefined(f"COMPLEX_IEEE_{name}")
    values = np.array([1 + 2j, -0.5j], f"{'<' if 'LE' in name else '>'}c{type_id.get_size()}")
    with h5py.File(path, "w", libver="latest") as file:
        create(file, "a", type_id, (2,)).write(h5py.h5s.ALL, h5py.h5s.ALL, values, mtype=type_id)
    assert_same(hs.open(path)["a"][:], values)


@pytest.mark.parametrize("name", ["VAX_F32", "VAX_F64", "FLOAT_BFLOAT16BE", "FLOAT_F8E4M3", "FLOAT_F8E5M2"])
def test_other_floats(path, name):
    values, theirs = np.array([0, 1, -2.5, 0.1, 3e-3, 100]), np.zeros(6)
    with h5py.File(path, "w", libver="latest") as file:
        dataset = create(file, "a", predefined(name), (6,))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values)
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, theirs)
    assert hs.open(path)["a"][:].astype("f8").tolist() == theirs.tolist()


def test_packed_compounds_and_arrays(path):
    narrow, compound = h5t.STD_I16BE.copy(), h5t.create(h5t.COMPOUND, 24)
    narrow.set_precision(9)
    narrow.set_offset(3)
    members = {b"a": (0, narrow), b"b": (4, h5t.array_create(narrow, (2, 2))), b"c": (13, h5t.py_create("S3"))}
    for name, (offset, member) in (members | {b"d": (16, h5t.IEEE_F64LE)}).items():
        compound.insert(name, offset, member)
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((7,))
    plist.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File(path, "w") as file:
        dataset = h5py.Dataset(create(file, "a", compound, (20,), plist))
        dataset[:] = np.array([(-n, [[n, 2], [3, -200]], b"x%d" % n, n / 3) for n in range(20)], dataset.dtype)
    assert_file_reads_like_h5py(path)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "<u2", "<i4", ">u4", "<i8", ">u8", "<f4", ">f4", "<f8", ">f8"])
def test_szip_and_scale_offset(path, dtype):
    rng, is_float = np.random.default_rng(0), "f" in dtype
    with h5py.File(path, "w") as file:
        for n in range(24):
            values = rng.normal(-20, 10.0 ** rng.integers(-2, 3), (37, 53))
            values = (values if is_float else values.astype("i8")).astype(dtype)
            values[rng.integers(37) :, : rng.integers(53)] = 7
            options = [
                {"compression": "szip", "compression_opts": (["ec", "nn"][n // 2 % 2], 2 * int(rng.integers(1, 17)))},
                {"scaleoffset": int(rng.integers(7)), "fillvalue": [None, 7][n // 2 % 2]},
            ][n % 2]
            chunks = tuple(rng.integers(6, 38, size=2).tolist())
            file.create_dataset(str(n), data=values, chunks=chunks, shuffle=n % 3 == 0, **options)
    assert_file_reads_like_h5py(path)


@pytest.mark.parametrize("version", ["earliest", "latest"])
@pytest.mark.parametrize("driver", ["family", "split"])
def test_a_part_of_a_split_file_is_refused_by_name(tmp_path, driver, version):
    name, part, options = ("%d.h5", "0.h5", {"memb_size": 4096}) if driver == "family" else ("a", "a-m.h5", {})
    with h5py.File(tmp_path / name, "w", driver=driver, libver=version, **options) as file:
        file["a"] = np.arange(5000)
    with pytest.raises(hs.UnsupportedError, match="family or multi"):
        hs.open(tmp_path / part)["a"][:]


FLOAT, PAIR = b"\x11\x20\x1f\x00\x04\x00\x00\x00", b"\x16\x02\x00\x00\x03\x00\x00\x00"
# The dataset, bytes that mark a message (or else its data), and the distance and new value of a byte.
DAMAGE = {
    "an exponent within the mantissa": ("float", FLOAT, 12, 22),
    "a sign within the exponent": ("float", FLOAT, 2, 30),
    "an unknown normalization": ("float", FLOAT, 1, 0x30),
    "an unknown character set": ("float", FLOAT, 0, 0x13),
    "a shuffle without a size": ("shuffled", b"shuffle\0", 8, 0),
    "an enum's member without a name": ("bool", b"FALSE", 0, 0),
    "a message that is not aligned": ("float", FLOAT, -6, 20),
    "a compound without members": ("pair", PAIR, 1, 0),
    "a member with five axes": ("pair", PAIR, 20, 5),
    "a text that is cut": ("text", None, 0, 10),
    "a compact dataset that is cut": ("compact", (77).to_bytes(8, "little") * 2, 0, 76),
    "an attribute's name that is cut": ("named", b"units", 3, 0),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_that_no_checksum_covers(path, damage):
    name, mark, offset, byte = DAMAGE[damage]
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_layout(h5py.h5d.COMPACT)
    values = {"float": np.ones(3, "<f4"), "pair": np.ones(3, "u1,<u2"), "text": ["hello world"], "compact": [1] * 77}
    options = {"compact": {"dcpl": plist}, "shuffled": {"shuffle": True}, "bool": {"dtype": "?"}}.get(name, {})
    with h5py.File(path, "w", libver="earliest") as file:
        dataset = file.create_dataset("a", data=values.get(name, [1, 2]), **options)
        dataset.attrs["units"], start = 1, dataset.id.get_offset()
    content = bytearray(path.read_bytes())
    content[(content.index(mark) if mark else start) + offset] = byte
    path.write_bytes(content)

    def read(file):
        return file["a"][:], dict(file["a"].attrs)

    with pytest.raises((OSError, KeyError, RuntimeError, TypeError)), h5py.File(path) as file:
        read(file)
    with pytest.raises(hs.CorruptError):
        read(hs.open(path))
