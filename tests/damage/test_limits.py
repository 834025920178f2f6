"""Each limit in docs/limits.md: what is past it is refused by name, and what is at it is read."""

import bz2
import json
import pickle
import struct
import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest
import xarray as xr
from plain_stores import write_store

import hyperslab as hs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def refused(cause):
    return pytest.raises((hs.UnsupportedError, hs.CorruptError), match=cause)


def grow(path, length):
    """The new bytes take no room on the disk."""
    with path.open("ab") as file:
        file.truncate(length)


def nested_type(depth):
    return np.dtype([("inner", nested_type(depth - 1))] if depth else "u1")


def write_zarr(folder, shape, chunks, **more):
    about = {"zarr_format": 3, "node_type": "array", "shape": shape, "data_type": "uint8", "fill_value": 0}
    about |= {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}}}
    about |= {"chunk_key_encoding": {"name": "default"}, "codecs": [{"name": "bytes"}]}
    (folder / "zarr.json").write_text(json.dumps(about | more))
    return folder


def add_virtual(file, name, sources):
    layout = h5py.VirtualLayout((len(sources),), "i8")
    for n, source in enumerate(sources):
        layout[n] = h5py.VirtualSource(".", source, (len(sources),))[n]
    file.create_virtual_dataset(name, layout)


def test_dimensions(tmp_path):
    for rank in (32, 33):
        np.save(tmp_path / f"{rank}.npy", np.ones((1,) * rank))
    assert hs.open(tmp_path / "32.npy")[...].ndim == 32
    with pytest.raises(hs.Error, match="32"):
        hs.open(tmp_path / "33.npy")[...]
    with refused("32"):
        hs.open(write_zarr(tmp_path, [1] * 33, [1] * 33))[...]


def test_types_within_types(path):
    with h5py.File(path, "w") as file:
        file["at"], file["past"] = np.zeros(1, nested_type(32)), np.zeros(1, nested_type(33))
    assert hs.open(path)["at"][:].tobytes() == b"\0"
    with refused("nested types.*the limit is 32"):
        hs.open(path)["past"][:]
    for depth in (32, 33):
        np.save(path.with_name(f"{depth}.npy"), np.zeros(1, nested_type(depth)))
    assert hs.open(path.with_name("32.npy"))[:].tobytes() == b"\0"
    with refused("32 levels"):
        hs.open(path.with_name("33.npy"))


def test_groups_within_groups(path):
    with h5py.File(path, "w") as file:
        file["g/" * 255 + "at"], file["g/" * 256 + "past"] = 1, 2
    assert hs.open(path)["g/" * 255 + "at"][()] == 1
    with refused("nested groups.*the limit is 256"):
        hs.open(path)["g/" * 256 + "past"]


def test_links_in_a_chain(path):
    with h5py.File(path, "w") as file:
        file["0"] = 7
        for n in range(17):
            file[str(n + 1)] = h5py.SoftLink(str(n))
    assert hs.open(path)["16"][()] == 7
    with refused("links.*the limit is 16"):
        hs.open(path)["17"]


def test_paths_that_multiply(path):
    with h5py.File(path, "w") as file:
        group, file["phony"] = file.create_group("a"), [1]
        for _ in range(60):
            group["b"] = group = group.create_group("a")
    with pytest.warns(hs.DataWarning, match="links that lead to the same members"):
        assert len(list(hs.open(path).walk())) < 10**6
    with refused("groups in NetCDF's view"):
        xr.open_dataset(path, engine="hyperslab")


def test_the_sizes_of_elements_and_chunks(path):
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset("element", (1,), f"V{2**30 + 1}")
        bomb = file.create_dataset("bomb", (2**31,), "u1", chunks=(2**31,), compression="gzip")
        bomb.id.write_direct_chunk((0,), b"tiny")
    for name, cause in {"element": "one element", "bomb": "decoded bytes"}.items():
        with refused(f"{cause}.*the limit is"):
            hs.open(path)[name][0]


def test_an_element_that_claims_far_more_than_its_type_needs(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (100,), h5py.string_dtype())
    text_type = b"\x19\x01\x01\x00"
    path.write_bytes(path.read_bytes().replace(text_type + struct.pack("<I", 16), text_type + struct.pack("<I", 2**29)))
    with pytest.raises(hs.CorruptError, match="claims 536870912 bytes"):
        hs.open(path)["a"][...]


def test_a_blosc_block_that_claims_too_much(path):
    """A chunk of this size is decoded as a stream, a block at a time."""
    # netCDF4, if it was imported first, has put a Blosc filter of its own in the way.
    hdf5plugin.register(force=True)
    with h5py.File(path, "w") as file:
        array = file.create_dataset("a", (2**26,), "u1", chunks=(2**26,), **hdf5plugin.Blosc())
        array.id.write_direct_chunk((0,), struct.pack("<4B4I", 2, 1, 0x21, 2, 2**30, 2**30, 28, 20) + bytes(8))
    with refused("decoded bytes.*the limit is"):
        hs.open(path)["a"][0]


def test_the_best_real_compression_is_read(path):
    zeros = bz2.compress(bytes(2**24))
    with h5py.File(path, "w") as file:
        array = file.create_dataset("a", (2**24,), "u1", chunks=(2**24,), compression=307, allow_unknown_filter=True)
        array.id.write_direct_chunk((0,), zeros)
    assert 2**24 / len(zeros) > 100_000
    assert hs.open(path)["a"][-1] == 0


def test_virtual_datasets_within_virtual_datasets(path):
    with h5py.File(path, "w") as file:
        file["0"] = [7]
        for n in range(9):
            add_virtual(file, str(n + 1), [str(n)])
    assert hs.open(path)["8"][0] == 7
    with refused("levels of virtual datasets.*the limit is 8"):
        hs.open(path)["9"][0]


def test_sources_that_would_multiply(path):
    """Each level maps the whole of every dataset of the level below, which makes 12 ** 8 ways down."""
    width = 12
    with h5py.File(path, "w") as file:
        for n in range(width):
            file[f"0/{n}"] = [7]
        for level in range(8):
            layout = h5py.VirtualLayout((1,), "i8", maxshape=(None,))
            for n in range(width):
                source = h5py.VirtualSource(".", f"{level}/{n}", (1,), maxshape=(None,))
                layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
            for n in range(width):
                file.create_virtual_dataset(f"{level + 1}/{n}", layout)
    assert pickle.loads(pickle.dumps(hs.open(path)["8/0"]))[:].tolist() == [7]


def test_a_classic_header(tmp_path):
    (tmp_path / "a.nc").write_bytes(b"CDF\x01" + struct.pack(">4I", 0, 10, 1, 2**30))
    grow(tmp_path / "a.nc", 2**31)
    with refused("header of over 256 MiB"):
        hs.open(tmp_path / "a.nc")


def test_metadata_files(tmp_path):
    store, _ = write_store(tmp_path, "1", [5])
    grow(next(store.glob("*.json")), 2**28 + 1)
    with refused("256 MiB"):
        hs.open(store)
    grow(write_zarr(tmp_path, [1], [1]) / "zarr.json", 10**8 + 1)
    with refused("100 MB"):
        hs.open(tmp_path)
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**20 + 1))
    with refused("NPY header"):
        hs.open(tmp_path / "a.npy")
    (tmp_path / "a.xml").write_text("<root>")
    grow(tmp_path / "a.xml", 2**22 + 1)
    with refused("a.xml"):
        hs.open(tmp_path / "a.xml")


def test_a_zip_member_that_claims_too_much(tmp_path):
    store, _ = write_store(tmp_path, "1", [5])
    with zipfile.ZipFile(tmp_path / "1.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(store.iterdir()):
            archive.write(file, f"{store.name}/{file.name}")
        archive.filelist[0].file_size = 2**50
    with refused("1.zip"):
        hs.open(tmp_path / "1.zip")[store.name][:]


def test_chunks_in_a_shard(tmp_path):
    inner = {"chunk_shape": [1], "codecs": [{"name": "bytes"}], "index_codecs": [{"name": "bytes"}]}
    write_zarr(tmp_path, [2**23], [2**22 + 1], codecs=[{"name": "sharding_indexed", "configuration": inner}])
    with refused("shards of over"):
        hs.open(tmp_path)[0]


@pytest.mark.parametrize(
    ("name", "start", "part"), [("zarr.json", "", "["), ("a.xml", "<root>", "<a>"), ("a.xml", "<root>", "<a b=''>")]
)
def test_nesting_in_json_and_xml(tmp_path, command, name, start, part):
    (tmp_path / name).write_text(start + part * 400_000)
    assert name in command("info", tmp_path / name, status=1).stderr


def patch(path, before, offset, number, width=8):
    content = bytearray(path.read_bytes())
    start = content.index(before) + offset
    content[start : start + width] = number.to_bytes(width, "little")
    path.write_bytes(content)


def test_the_length_of_a_chunk(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("a", (777,), "f8", chunks=(333,))
    patch(path, struct.pack("<II", 333, 8), 0, 2**31 + 1, width=4)
    with refused("bytes in one chunk.*the limit is"):
        hs.open(path)["a"][0]


def test_the_length_of_a_structure(path):
    with h5py.File(path, "w") as file:
        file["a"] = "text"
    patch(path, b"GCOL", 8, 2**31 + 8)
    grow(path, 2**32)
    with refused("bytes in one structure.*the limit is"):
        hs.open(path)["a"][()]


def test_mappings_and_their_names(path):
    with h5py.File(path, "w") as file:
        add_virtual(file, "long", ["x" * 8192])
    with refused("source's name.*the limit is"):
        hs.open(path)["long"][:]
    # The count follows the headers of the heap and of its first object, and a version.
    patch(path, b"GCOL", 33, 2**22 + 1)
    with refused("mappings.*the limit is"):
        hs.open(path)["long"][:]


def test_the_directory_of_a_zip_archive(tmp_path):
    end = b"PK\x05\x06" + bytes(8) + struct.pack("<IIH", 2**28 + 1, 0, 0)
    (tmp_path / "a.zip").write_bytes(b"PK\x03\x04" + end)
    with refused("zip directory of more than 256 MiB"):
        hs.open(tmp_path / "a.zip")


def test_positions_without_a_frame(tmp_path):
    (tmp_path / "a.raw").write_bytes(b"1")
    with pytest.raises(hs.ArgumentError, match="far too large"):
        hs.open_raw(tmp_path / "a.raw", "u1", (1, 1), (2**24 + 2,))


@pytest.mark.parametrize(
    ("name", "shape", "cause"), [("a.csv", [1, 2**22 + 1], "columns"), ("a.png", [2**14] * 2, "pixels")]
)
def test_the_size_of_an_output(tmp_path, command, name, shape, cause):
    (tmp_path / "in").mkdir()
    assert cause in command("read", write_zarr(tmp_path / "in", shape, shape), "-o", tmp_path / name, status=1).stderr


def test_a_zarr_chunk_that_claims_too_much(tmp_path):
    write_zarr(tmp_path, [2**40], [2**33], codecs=[{"name": "bytes"}, {"name": "numcodecs.lz4"}])
    (tmp_path / "c").mkdir()
    (tmp_path / "c/0").write_bytes(b"tiny")
    with refused("decoded bytes.*the limit is"):
        hs.open(tmp_path)[0]


def test_a_strax_chunk_that_claims_too_much(tmp_path):
    store, _ = write_store(tmp_path, "1", [5])
    (metadata,) = store.glob("*.json")
    about = json.loads(metadata.read_text())
    about["chunks"][0] |= {"n": 10**12, "nbytes": 20 * 10**12}
    metadata.write_text(json.dumps(about))
    with refused("the limit is|decodes to"):
        hs.open(store).between(0, 10**6)


def test_a_chunk_of_text(tmp_path):
    """A zstd frame of two texts, of which the second is runs of one byte."""

    def block(kind, length, content, is_last=False):
        return (length << 3 | kind << 1 | is_last).to_bytes(3, "little") + content

    def read(runs):
        start = struct.pack("<IIcI", 2, 1, b"a", runs * 2**17)
        header = struct.pack("<IBBQ", 0xFD2FB528, 0xC0, 7 << 3, len(start) + runs * 2**17)
        blocks = [block(0, len(start), start), block(1, 2**17, b"x") * runs, block(0, 0, b"", is_last=True)]
        (tmp_path / "c").mkdir(exist_ok=True)
        (tmp_path / "c/0").write_bytes(header + b"".join(blocks))
        return hs.open(tmp_path)[0]

    write_zarr(tmp_path, [2], [2], data_type="string", fill_value="", codecs=["vlen-utf8", "zstd"])
    assert read(2**9) == "a"
    with refused(rf"c.0: .*decodes to {2**31 + 13} bytes"):
        read(2**14)
