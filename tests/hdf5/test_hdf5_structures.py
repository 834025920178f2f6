"""Indexes, heaps and types that small random files do not reach."""

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray as xr
from hdf5.checks import assert_file_reads_like_h5py, assert_reads_like, assert_same, assert_view_is_like_netcdf4
from hdf5.writers import libhdf5

import hyperslab as hs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def create(file, name, type_id, shape, plist=None):
    return h5py.h5d.create(file.id, name.encode(), type_id, h5py.h5s.create_simple(shape), dcpl=plist)


def bytes_fetched(work):
    before = hs.stats()["bytes_fetched"]
    work()
    return hs.stats()["bytes_fetched"] - before


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(
    ("version", "most"),
    [("earliest", (3, 70_000)), ("latest", (5, 70_001)), ("v110", (3, None)), ("latest", (None, None))],
    ids=["old tree", "fixed array", "extensible array", "new tree"],
)
def test_large_indexes_with_holes(path, version, most, compression):
    expected = np.full((3, 70_000), 7, "i4")
    with h5py.File(path, "w", libver=version) as file:
        dataset = file.create_dataset(
            "a", (3, 70_000), "i4", chunks=(1, 1), maxshape=most, fillvalue=7, compression=compression
        )
        for start in [0, 9_000, 50_000, 69_000]:
            dataset[:, start : start + 1000] = expected[:, start : start + 1000] = np.arange(start, start + 1000)
    assert_reads_like(hs.open(path)["a"], expected, np.random.default_rng(0), selections=10)
    assert bytes_fetched(lambda: hs.open(path)["a"][1, 50_500]) < 120_000


def test_an_enormous_sparse_dataset_costs_what_was_written(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (2**30, 2**30), "u1", chunks=(1, 1))[5, 2**29] = 9
    assert hs.open(path)["a"][5, 2**29 - 10**7 : 2**29 + 10**7].nonzero()[0].tolist() == [10**7]


@pytest.mark.parametrize(("version", "order"), [("earliest", False), ("latest", False), ("latest", True)])
def test_large_groups(path, version, order):
    names = [f"{number * 7919 % 10007}{'-' * 100}" for number in range(8000)]
    with h5py.File(path, "w", libver=version) as file:
        dataset, group = file.create_dataset("a", data=[1]), file.create_group("g", track_order=order)
        for name in names:
            group[name] = dataset
    group = hs.open(path)["g"]
    assert all(name in group for name in names[::37])
    assert not any(name[:-1] in group for name in names[::37])
    assert list(group) == (names if order else sorted(names))
    if version == "latest":
        assert bytes_fetched(lambda: hs.open(path)["g"][names[5]]) < path.stat().st_size / 4


def test_filtered_link_heap(path):
    plist = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
    libhdf5("H5Pset_deflate", plist, 6)
    with h5py.File(path, "w", libver="latest") as file:
        group = h5py.Group(h5py.h5g.create(file.id, b"g", gcpl=plist))
        for number in range(200):
            group[f"{number}" + "x" * (5000 if number == 7 else 3)] = number
    assert_file_reads_like_h5py(path)


def test_many_and_huge_attributes(path):
    with h5py.File(path, "w", libver="latest") as file:
        file.attrs.update({f"n{number}": np.arange(number * 7) for number in range(300)})
        file.attrs.update(huge=np.arange(50_000), text="x" * 100_000)
    assert_file_reads_like_h5py(path)


def test_named_types_and_empty_things(path):
    with h5py.File(path, "w") as file:
        file["type"] = np.dtype([("a", ">i2"), ("b", "f4")])
        file.create_dataset("a", data=np.ones(3, file["type"].dtype), dtype=file["type"])
        file.attrs.create("named", np.ones(2, file["type"].dtype), dtype=file["type"])
        file["null"] = file.attrs["null"] = h5py.Empty("f4")
        file["times"] = np.array(["2020-01-02"], "M8[s]").astype(h5py.opaque_dtype("M8[s]"))
        file["opaque"] = np.void(b"a\0b")
        file.create_dataset("arrays", (2,), (">i2", (3,)))[...] = [[1, 2, 3], [4, 5, 6]]
    ours = hs.open(path)
    assert ours["a"][:].tolist() == [(1, 1.0)] * 3
    assert ours.attrs["named"].tolist() == [(1, 1.0)] * 2
    assert (ours["null"].shape, ours.attrs["null"]) == (None, hs.Empty(np.dtype("f4")))
    assert ours["times"][0] == np.datetime64("2020-01-02")
    assert ours["opaque"][()].tobytes() == b"a\0b"
    assert ours["arrays"][:].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_big_endian_sequences_have_their_true_values(path):
    """h5py gives these with their bytes swapped."""
    with h5py.File(path, "w") as file:
        dataset = create(file, "a", h5py.h5t.vlen_create(h5py.h5t.STD_U16BE), (1,))
        elements = np.array([1, 2, 300], "u2")
        sequence = np.array([[3, elements.ctypes.data]], np.uintp)
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, sequence, mtype=h5py.h5t.vlen_create(h5py.h5t.NATIVE_UINT16))
    assert b"\x00\x01\x00\x02\x01\x2c" in path.read_bytes()
    assert hs.open(path)["a"][0].tolist() == [1, 2, 300]


@pytest.mark.parametrize("order", [h5py.h5t.ORDER_LE, h5py.h5t.ORDER_BE])
@pytest.mark.parametrize("packed", [False, True])
def test_odd_numbers(path, order, packed):
    integer, small, brain = h5py.h5t.STD_I32LE.copy(), h5py.h5t.IEEE_F32LE.copy(), h5py.h5t.IEEE_F32LE.copy()
    integer.set_precision(13)
    integer.set_offset(5)
    small.set_fields(26, 20, 6, 7, 13)
    small.set_offset(7)
    small.set_precision(20)
    small.set_size(4)
    small.set_ebias(31)
    brain.set_fields(15, 7, 8, 0, 7)
    brain.set_precision(16)
    brain.set_size(2)
    values = np.array([0, -0.0, 1, -2.5, 3e-11, 1e-39, 1000.25, -4000, np.inf, -np.inf, np.nan], "f4")
    with h5py.File(path, "w") as file:
        for name, type_id in {"integer": integer, "small": small, "brain": brain}.items():
            type_id.set_order(order)
            plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            if packed:
                plist.set_chunk((4,))
                plist.set_filter(h5py.h5z.FILTER_NBIT)
            create(file, name, type_id, values.shape, plist).write(h5py.h5s.ALL, h5py.h5s.ALL, values)
    assert_file_reads_like_h5py(path)


@pytest.mark.parametrize("padding", [h5py.h5t.STR_NULLTERM, h5py.h5t.STR_NULLPAD, h5py.h5t.STR_SPACEPAD])
def test_string_padding(path, padding):
    type_id = h5py.h5t.C_S1.copy()
    type_id.set_size(5)
    type_id.set_strpad(padding)
    with h5py.File(path, "w") as file:
        values = np.array([b"ab\0cd", b"a b  ", b"abcde", b"", b"\xe9\0 "], "S5")
        create(file, "a", type_id, (5,)).write(h5py.h5s.ALL, h5py.h5s.ALL, values, mtype=type_id)
    assert_file_reads_like_h5py(path)


def test_chunks_that_skip_filters(path):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((4, 4))
    plist.set_fletcher32()
    plist.set_deflate(1)
    plist.set_shuffle()
    libhdf5("H5Pset_chunk_opts", plist, 2)
    values = np.arange(90, dtype="<i4").reshape(9, 10)
    with h5py.File(path, "w", libver="latest") as file:
        create(file, "plain_edges", h5py.h5t.STD_I32LE, values.shape, plist).write(h5py.h5s.ALL, h5py.h5s.ALL, values)
        masked = file.create_dataset("masked", data=values, chunks=(1, 10), compression="gzip", shuffle=True)
        masked.id.write_direct_chunk((3, 0), values[3].tobytes(), filter_mask=0b11)
        masked.id.write_direct_chunk((4, 0), values[4].view("u1").reshape(10, 4).T.tobytes(), filter_mask=0b10)
    for name in ["plain_edges", "masked"]:
        assert_same(hs.open(path)[name][:], values)


def test_what_cannot_be_read_fails_alone_and_by_name(path):
    with h5py.File(path, "w") as file:
        file["fine"] = [1, 2]
        file.create_dataset("zfp", data=np.ones(64), **hdf5plugin.Zfp())
        create(file, "time", h5py.h5t.UNIX_D32LE, (3,))
        file["time"].attrs.update(units="s", region=file["fine"].regionref[:1])
    ours = hs.open(path)
    assert (ours["time"].shape, ours["time"].attrs["units"], ours["fine"][1]) == ((3,), "s", 2)
    with pytest.raises(hs.UnsupportedError, match=r"a\.h5: /zfp: .*filter 32013"):
        ours["zfp"][:]
    with pytest.raises(hs.UnsupportedError, match=r"/time: .*time datatype"):
        ours["time"][:]
    with pytest.raises(hs.UnsupportedError, match="region references"):
        ours["time"].attrs["region"]


def test_references_become_paths(path):
    with h5py.File(path, "w") as file:
        far, near = file.create_dataset("x/y/far", data=1), file.create_dataset("g/near", data=2)
        file.create_dataset("g/all", data=[far.ref, near.ref, file.ref, h5py.Reference()], dtype=h5py.ref_dtype)
    assert hs.open(path)["g/all"][:].tolist() == ["/x/y/far", "/g/near", "/", ""]


@pytest.mark.parametrize("version", ["earliest", "latest"])
def test_names_that_are_not_utf8_stay_reachable(path, version):
    with h5py.File(path, "w", libver=version) as file:
        for byte in range(0xB0, 0xC0):
            file[bytes([byte]) + b"C"] = byte
    assert hs.open(path)["\\xb1C"][()] == 0xB1
    assert hs.open(path)["\udcb1C"][()] == hs.open(path).read(["\udcb1C"])["\udcb1C"] == 0xB1
    for absent in ["\udc80", "\ud800"]:
        assert absent not in hs.open(path)
        with pytest.raises(hs.NoSuchKeyError):
            hs.open(path)[absent]
    assert [array[()] for array in hs.open(path).values()] == list(range(0xB0, 0xC0))


def test_scales_and_phony_dimensions_in_plain_files(path):
    with h5py.File(path, "w") as file:
        file["x"] = np.arange(3)
        file["x"].make_scale()
        for name, shape in {
            "a/b/c": (2, 2, 5),
            "a/d": (5, 2),
            "a/tied": (3,),
            "e/f": (2,),
            "g": (3, 3),
            "h": (),
        }.items():
            file[name] = np.ones(shape)
        file["a/tied"].dims[0].attach_scale(file["x"])
        file.create_dataset("a/grows", (5,), "i2", maxshape=(None,))
        file["link"] = h5py.SoftLink("/e")
    assert assert_view_is_like_netcdf4(path) == 9
    ours = hs.open(path)
    assert (ours["a/tied"].dims, ours["x"].dims, ours["g"].dims) == (("x",), ("x",), None)
    assert ours["a/tied"].attrs["DIMENSION_LIST"][0].tolist() == ["/x"]


@pytest.mark.parametrize("scale_len", [2, 5])
def test_a_scale_of_another_length_loses_no_values(path, scale_len):
    with h5py.File(path, "w") as file:
        file["x"], file["v"] = np.arange(scale_len), [7, 8, 9]
        file["x"].make_scale()
        file["v"].dims[0].attach_scale(file["x"])
    variable = xr.open_dataset(path, engine="hyperslab").v
    assert (variable.dims, variable.values.tolist()) == (("v_dim_0",), [7, 8, 9])


def test_a_damaged_variable_does_not_vanish_unnoticed(path):
    with netCDF4.Dataset(path, "w") as root:
        root.createVariable("sound", "i4"), root.createVariable("hurt", "i4").setncattr("note", "MARK")
    path.write_bytes(path.read_bytes().replace(b"MARK", b"MURK"))
    with pytest.warns(hs.DataWarning, match="hurt.*checksum"):
        assert list(xr.open_dataset(path, engine="hyperslab")) == ["sound"]
    with pytest.raises(hs.CorruptError, match=r"hurt.*checksum"):
        _ = hs.open(path).dimensions


@pytest.mark.parametrize("node", [0, 1])
def test_a_chunk_index_that_is_out_of_order_does_not_pass_for_holes(path, node):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", data=np.ones(200, "u1"), chunks=(1,))
    content = bytearray(path.read_bytes())
    content[content.index(b"TREE\x01" + bytes([node])) + 24 + 32 + 8] ^= 0x80
    path.write_bytes(content)
    with pytest.raises(hs.CorruptError, match="out of order"):
        hs.open(path)["a"][:]


def test_two_members_of_one_name(path):
    with h5py.File(path, "w") as file:
        file["twin1"], file["twin2"] = np.ones(2), np.ones((3, 3))
    path.write_bytes(path.read_bytes().replace(b"twin2", b"twin1"))
    with pytest.warns(hs.DataWarning, match="two of its members"):
        assert xr.load_dataset(path, engine="hyperslab").twin1.shape in [(2,), (3, 3)]


def test_user_defined_netcdf_types(path):
    with netCDF4.Dataset(path, "w") as root:
        root.createDimension("x", 2)
        cloud = root.createEnumType("u1", "cloud_t", {"FALSE": 0, "TRUE": 1})
        root.createVariable("cloud", cloud, ("x",), fill_value=0)[:] = np.array([1, 0], "u1")
    assert assert_view_is_like_netcdf4(path) == 1
    assert list(hs.open(path)) == ["cloud"]


def test_dimensions_stay_hidden_among_thousands_of_variables(tmp_path):
    with netCDF4.Dataset(tmp_path / "many.nc", "w") as file:
        file.createDimension("bare", 2), file.createDimension("x", 2)
        file.createEnumType("u1", "kind", {"a": 0})
        file.createGroup("below")
        names = ["x", *(f"v{n}" for n in range(1100))]
        for name in names:
            file.createVariable(name, "i2", ("x",))
    with h5py.File(tmp_path / "many.nc", "a") as file:
        file["bare"].attrs.update({f"note{n}": n for n in range(20)})
    assert sorted(hs.open(tmp_path / "many.nc")) == sorted([*names, "below"])
