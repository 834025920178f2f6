"""Reading what zarr-python and xarray write."""

import json
import os
import shutil

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from slow_store import serve
from zarr import codecs
from zarr.codecs import numcodecs as wrapped

import hyperslab as hs
from hyperslab.xarray import Engine

V2_COMPRESSORS = [
    None,
    numcodecs.Zstd(checksum=True),
    numcodecs.GZip(),
    numcodecs.Zlib(),
    numcodecs.LZ4(),
    numcodecs.BZ2(),
    numcodecs.Blosc("lz4", shuffle=1),
    numcodecs.Blosc("zstd", shuffle=2),
]
V2_CHECKSUMS = [numcodecs.Fletcher32(), numcodecs.CRC32(), numcodecs.CRC32C(), numcodecs.Adler32(location="end")]
V3_BYTE_CODECS = [
    codecs.ZstdCodec,
    codecs.GzipCodec,
    codecs.BloscCodec,
    codecs.Crc32cCodec,
    wrapped.Zlib,
    wrapped.LZ4,
    wrapped.BZ2,
    wrapped.Fletcher32,
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def version_2_settings(rng, dtype, chunks):
    filters = [numcodecs.VLenUTF8()] if dtype.kind == "T" else []
    if dtype.kind in "iuf" and dtype.itemsize > 2 and rng.random() < 0.4:
        filters.append(numcodecs.Delta(dtype))
    if dtype.kind != "T" and rng.random() < 0.4:
        filters.append(numcodecs.Shuffle(dtype.itemsize))
    if rng.random() < 0.3:
        filters.append(pick(rng, V2_CHECKSUMS))
    return {
        "zarr_format": 2,
        "chunks": chunks,
        "filters": filters or None,
        "compressors": pick(rng, V2_COMPRESSORS),
        "order": pick(rng, "CF"),
        "chunk_key_encoding": {"name": "v2", "separator": pick(rng, "./")},
    }


def version_3_settings(rng, dtype, chunks):
    settings = {
        "chunks": chunks,
        "filters": [codecs.TransposeCodec(order=rng.permutation(len(chunks)).tolist()) for _ in range(rng.integers(3))],
        "compressors": [pick(rng, V3_BYTE_CODECS)() for _ in range(rng.integers(3))],
        "chunk_key_encoding": {"name": pick(rng, ["default", "v2"]), "separator": pick(rng, "./")},
    }
    if dtype.kind in "iufc":
        settings["serializer"] = codecs.BytesCodec(endian=pick(rng, ["little", "big"]))
    if chunks and rng.random() < 0.5:
        shape = tuple(int(n * rng.integers(1, 4)) for n in chunks)
        settings["shards"] = {"shape": shape, "index_location": pick(rng, ["start", "end"])}
    return settings


@pytest.mark.parametrize("seed", range(200))
def test_any_array_reads_as_zarr_python_reads_it(tmp_path, seed, random_values, assert_same):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(0 if seed % 10 == 0 else 1, 9, rng.integers(4)).tolist())
    values, chunks = random_values(rng, shape), tuple(rng.integers(2, 6, len(shape)).tolist())
    settings = (version_2_settings if seed % 2 else version_3_settings)(rng, values.dtype, chunks)
    if values.size and rng.random() < 0.7:
        settings["fill_value"] = values.ravel()[-1]
    theirs = zarr.create_array(tmp_path, shape=shape, dtype=values.dtype, **settings)
    written = tuple(slice(rng.integers(n // 2 + 1), None) for n in shape)
    theirs[written] = values[written]

    ours, expected = hs.open(tmp_path), zarr.open_array(tmp_path)[...]
    assert (ours.shape, ours.chunks) == (shape, chunks)
    assert_same(ours[...], expected)
    assert_same(ours.fill_value, theirs.fill_value if values.dtype.kind != "V" else np.array(theirs.fill_value))
    if shape and values.size:
        index = (rng.integers(shape[0], size=3), *(slice(None, None, pick(rng, [-2, 1, 3])) for _ in shape[1:]))
        assert_same(ours[index], expected[index])


@pytest.mark.parametrize(
    "settings",
    [
        {"serializer": codecs.ShardingCodec(chunk_shape=(2, 3)), "compressors": [codecs.ZstdCodec()]},
        {"serializer": codecs.ShardingCodec(chunk_shape=(2, 6), codecs=[codecs.ShardingCodec(chunk_shape=(1, 3))])},
        {"serializer": codecs.ShardingCodec(chunk_shape=(2, 2), index_codecs=[codecs.BytesCodec(endian="big")])},
        {"serializer": codecs.ShardingCodec(chunk_shape=(2, 1)), "filters": [codecs.TransposeCodec(order=(1, 0))]},
        {"filters": [wrapped.Delta(dtype="<i4")], "compressors": [wrapped.Shuffle(elementsize=4)]},
        {"zarr_format": 2, "filters": [numcodecs.Delta("<i4", "<i2")]},
    ],
)
def test_unusual_orders_of_codecs(tmp_path, settings):
    theirs = zarr.create_array(
        tmp_path, shape=(9, 11), chunks=(4, 6), dtype="i4", fill_value=-5, **{"compressors": None, **settings}
    )
    theirs[3:, 4:] = np.random.default_rng(0).integers(-999, 999, (6, 7))
    np.testing.assert_array_equal(hs.open(tmp_path)[:], theirs[:])


@pytest.fixture(params=[2, 3])
def tree(request, tmp_path):
    """A store as xarray writes it by default, in a bucket."""
    data = xr.Dataset(
        {"t": (("y", "x"), [[1.5, np.nan], [2.5, 4.0]], {"units": "K"}), "name": ("x", np.array(["a", "é"], object))},
        attrs={"limit": np.inf, "nested": {"a": [1, None]}, "long": 10**30},
    )
    data.t.encoding = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9}
    path = tmp_path / "bucket" / "tree.zarr"
    xr.DataTree.from_dict({"/": data, "/a b/c": data[["t"]]}).to_zarr(path, zarr_format=request.param)
    return path


def check_tree(store):
    assert [path for path, _ in store.walk()] == ["/a b", "/a b/c", "/a b/c/t", "/name", "/t"]
    assert dict(store.attrs) == {"limit": np.inf, "nested": {"a": [1, None]}, "long": 10**30}
    t = store["a b/c/t"]
    assert (t.dims, t.attrs["units"], t.attrs["_FillValue"]) == (("y", "x"), "K", -9)
    assert t[:].tolist() == [[3, -9], [5, 8]]
    assert store["name"][:].tolist() == ["a", "é"]
    assert "absent" not in store
    assert ".." not in store["a b"]


def test_xarrays_stores_on_disk_and_on_servers(tree):
    check_tree(hs.open(tree))
    with serve(tree.parents[1], latency_ms=0) as server:
        check_tree(hs.open(server.http("bucket/tree.zarr")))
        check_tree(hs.open(server.s3("bucket/tree.zarr/"), storage_options=server.storage_options))
        store = hs.open(server.s3("bucket/tree.zarr"), storage_options=server.storage_options)
        server.reset()
        assert all(node.attrs is not None for _, node in store.walk())
        assert server.stats()["requests"] == 0


def test_xarray_shows_the_same_through_either_engine(tree):
    zarr.open_group(tree).attrs["_NCProperties"] = "hidden"
    zarr.consolidate_metadata(tree)
    xr.testing.assert_identical(xr.load_dataset(tree, engine=Engine), xr.load_dataset(tree, engine="zarr"))


def test_an_open_group_lists_members_that_come_and_go(tmp_path):
    theirs, ours = zarr.open_group(tmp_path), hs.open(tmp_path)
    assert list(ours) == []
    theirs.create_array("a", data=np.arange(3))
    assert (list(ours), len(ours)) == (["a"], 1)
    del theirs["a"]
    assert list(ours) == []


def test_a_store_without_consolidated_metadata_is_listed(tree):
    (tree / ".zmetadata").unlink(missing_ok=True)
    if (tree / "zarr.json").exists():
        edit(tree / "zarr.json", consolidated_metadata=None)
    (tree / "notes").mkdir()
    (tree / "notes" / "a.txt").write_text("no member")
    with serve(tree.parents[1], latency_ms=0) as server:
        check_tree(hs.open(server.s3("bucket/tree.zarr"), storage_options=server.storage_options))
        store = hs.open(server.http("bucket/tree.zarr"))
        assert store["t"][0, 0] == 3
        with pytest.raises(hs.UnsupportedError, match="without consolidated metadata"):
            list(store)


@pytest.mark.parametrize("shards", [None, (1 << 8, 20 << 10)])
def test_a_large_remote_read_fetches_each_byte_once(tmp_path, shards):
    values = np.random.default_rng(0).integers(0, 255, (1 << 8, 160 << 10), "u1")
    zarr.create_array(tmp_path / "bucket/a", data=values, chunks=(1 << 8, 1 << 10), shards=shards, compressors=None)
    with serve(tmp_path, latency_ms=0, mb_per_s=0) as server:
        array = hs.open(server.s3("bucket/a"), storage_options=server.storage_options)
        np.testing.assert_array_equal(array[:], values)
        assert server.stats()["bytes"] < 1.25 * values.nbytes


@pytest.mark.parametrize("ignore_range", [False, True])
def test_a_part_of_a_remote_shard_takes_three_round_trips(tmp_path, ignore_range):
    values = np.random.default_rng(0).integers(1, 255, (3, 2048, 2048), "u1")
    values[1] = 0
    zarr.create_array(tmp_path / "bucket/a.zarr", data=values, chunks=(1, 64, 64), shards=(1, 2048, 2048))
    with serve(tmp_path, latency_ms=100, mb_per_s=0, ignore_range=ignore_range) as server:
        array = hs.open(server.s3("bucket/a.zarr"), storage_options=server.storage_options)
        np.testing.assert_array_equal(array[:, 900:910, :70], values[:, 900:910, :70])
        assert ignore_range or (server.stats()["chain"], server.stats()["bytes"] < 100_000) == (3, True)


@pytest.mark.parametrize("shards", [None, (100,)])
def test_small_reads_decode_a_chunk_once_and_see_it_rewritten(tmp_path, shards):
    theirs = zarr.create_array(tmp_path, data=np.arange(200), chunks=(50,), shards=shards)
    ours, before = hs.open(tmp_path), hs.stats()["bytes_decoded"]
    assert [ours[n] for n in range(50, 100)] == list(range(50, 100))
    assert hs.stats()["bytes_decoded"] - before == 50 * 8
    theirs[:100] = -np.arange(100)
    assert ours[70] == -70
    theirs[:100] = 0
    assert ours[70] == 0
    theirs[70] = 7
    assert ours[70] == 7


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"codecs": ["bytes", {"name": "numcodecs.lzma"}]}, 'not supported: the codec "numcodecs.lzma"'),
        ({"codecs": [{"name": "scale_offset"}, "bytes"]}, 'not supported: the codec "scale_offset"'),
        ({"codecs": []}, "invalid codecs"),
        ({"codecs": [{"name": "transpose", "configuration": {"order": [1]}}, "bytes"]}, "invalid transpose"),
        ({"data_type": "bfloat16"}, 'not supported: the data type "bfloat16"'),
        ({"data_type": "string"}, "does not suit"),
        ({"chunk_grid": {"name": "rectilinear"}}, 'the chunk grid "rectilinear"'),
        ({"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [0]}}}, "invalid chunk_shape"),
        ({"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2**62]}}}, "larger than any file"),
        ({"storage_transformers": [{"name": "manifest"}]}, 'the storage transformer "manifest"'),
        ({"novelty": {}}, 'the metadata field "novelty"'),
        ({"fill_value": 2**40}, "invalid fill_value"),
        ({"shape": [-1]}, "invalid shape"),
        ({"zarr_format": 4}, "invalid zarr_format"),
        ({"codecs": ["bytes"]}, r"c.0: the chunk has \d+ bytes, not 400"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name_and_alone(tmp_path, changes, message):
    group = zarr.open_group(tmp_path)
    for name in ("bad", "good"):
        group.create_array(name, data=np.arange(100, dtype="i4"), chunks=(100,))
    edit(tmp_path / "bad" / "zarr.json", **changes)
    store = hs.open(tmp_path)
    assert list(store) == ["bad", "good"]
    assert store["good"][7] == 7
    with pytest.raises(hs.Error, match=message):
        store["bad"][:]


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:9], lambda b: b"", lambda b: b[:-9] + b"\x07" * 9])
@pytest.mark.parametrize("dtype", ["i4", "T"])
def test_a_damaged_shard_is_named(tmp_path, damage, dtype):
    zarr.create_array(tmp_path, data=np.arange(100).astype(dtype), chunks=(10,), shards=(50,))
    shard = tmp_path / "c" / "1"
    shard.write_bytes(damage(shard.read_bytes()))
    assert int(hs.open(tmp_path)[49]) == 49
    with pytest.raises(hs.CorruptError, match=r"c.1: the shard"):
        hs.open(tmp_path)[50]


def test_an_array_that_is_removed_or_rewritten_does_not_read_as_fill(tmp_path):
    values = np.arange(24).reshape(4, 6)
    theirs = zarr.create_array(tmp_path / "a", data=values, chunks=(2, 3))
    ours = hs.open(tmp_path / "a")
    theirs.append(values)
    theirs.attrs["note"] = "harmless"
    np.testing.assert_array_equal(ours[:], values)
    zarr.create_array(tmp_path / "a", data=values, chunks=(3, 2), overwrite=True)
    with pytest.raises(hs.StorageError, match="removed or rewritten"):
        ours[:]
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(hs.StorageError, match="removed or rewritten"):
        ours[:]


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs control of the page cache")
def test_hundreds_of_small_chunks_that_are_cached_absent_rewritten_or_no_files(tmp_path):
    values, chunks = np.arange(1, 3001).reshape(300, 10), tmp_path / "a.zarr/c"
    written = zarr.create_array(tmp_path / "a.zarr", data=values, chunks=(1, 10))
    array = hs.open(tmp_path / "a.zarr")
    np.testing.assert_array_equal(array[...], values)

    written[7] = values[7] = -1
    written[8] = values[8] = 0
    with (chunks / "9/0").open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    np.testing.assert_array_equal(array[...], values)

    os.mkfifo(chunks / "8/0")
    with pytest.raises(hs.Error, match="c/8/0: this is a pipe"):
        array[...]
