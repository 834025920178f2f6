"""Reading stores by row and by time."""

import json
import math
import pickle
import shutil
import zipfile

import blosc
import lz4.frame
import make_strax
import numpy as np
import pytest
import slow_store
import strax
import zstandard
from strax_oracle import (
    COMPRESSORS,
    all_bytes,
    chunk_rows,
    editing,
    metadata,
    metadata_path,
    random_store,
    save,
    spaced,
)

import hyperslab as hs


@pytest.mark.parametrize("seed", range(12))
def test_rows_and_ranges_equal_strax(tmp_path, seed):
    rng = np.random.default_rng(seed)
    store, rows = random_store(tmp_path, rng, subruns=seed % 3)
    array, about = hs.open(store), metadata(store)
    assert (array.shape, array.dtype, dict(array.attrs)) == (rows.shape, rows.dtype, about)
    picks = rng.integers(len(rows), size=20) if len(rows) else []
    for key in (np.s_[:], np.s_[3:-2:7], np.s_[::-3], picks, rng.random(len(rows)) < 0.2):
        assert array[key].tobytes() == rows[key].tobytes()
    edges = [chunk[side] for chunk in about["chunks"] for side in ("start", "end")]
    for _ in range(40):
        pool = edges if rng.random() < 0.5 else [*edges, *rows["time"], *strax.endtime(rows)]
        span = sorted(int(time) for time in rng.choice(pool, 2) + rng.choice([-1, 0, 0, 1], 2))
        for mode in ("fully_contained", "touching"):
            expected = strax.apply_selection(rows, time_range=span, time_selection=mode)
            assert array.between(*span, mode=mode).tobytes() == expected.tobytes()


@pytest.mark.parametrize("compressor", COMPRESSORS)
def test_a_chunk_that_is_streamed(tmp_path, records, compressor):
    rows = chunk_rows(records)[0]
    array = hs.open(save(tmp_path, rows, compressor=compressor, plugin=make_strax.RawRecords))
    assert array[:].tobytes() == rows.tobytes()
    assert array[70_000:70_010].tobytes() == rows[70_000:70_010].tobytes()


def test_a_range_is_decoded_no_further_than_its_end(records):
    array, first = hs.open(records), metadata(records)["start"]
    before = hs.stats()["bytes_decoded"]
    assert len(array.between(first, first + 1_000_000))
    assert hs.stats()["bytes_decoded"] - before < 2_000_000


def test_fields_modes_and_times(store):
    array, rows = hs.open(store), np.concatenate(chunk_rows(store))
    start, end = rows["time"][[5, 45]]
    picked = array.between(start, end, fields=["width", "time"])
    assert (picked.dtype.names, picked.itemsize) == (("width", "time"), 52)
    assert all(picked[name].tobytes() == rows[name][5:45].tobytes() for name in picked.dtype.names)
    assert array.between(start, start + 1, mode="skip").tobytes() == rows[:20].tobytes()
    assert len(array.between(np.datetime64(int(start), "ns"), math.inf)) == 55
    for past, future in [("1000", "2300"), ("1600-01-01", "9999-12-31")]:
        assert len(array.between(np.datetime64(past), np.datetime64(future))) == len(array)
    assert array.between(0, 5, "area").shape == (0,)
    assert pickle.loads(pickle.dumps(array))[7].tobytes() == rows[7].tobytes()
    for error, cause, call in [
        (KeyError, 'did you mean "area"', lambda: array.between(start, end, ["arae"])),
        (ValueError, "twice", lambda: array.between(start, end, ["area", "area"])),
        (ValueError, "unknown mode", lambda: array.between(start, end, mode="inside")),
        (ValueError, "ends before it starts", lambda: array.between(end, start)),
        (ValueError, "a float cannot", lambda: array.between(start, start + 1e6)),
        (ValueError, "whole strax store", lambda: array.view[:5].between(start, end)),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_the_command_reads_a_range(store, tmp_path, command):
    rows, path = np.concatenate(chunk_rows(store)), tmp_path / "rows.npy"
    command("read", store, "--between", rows["time"][5], rows["time"][30], "-o", path)
    assert (np.load(path).dtype, np.load(path).tobytes()) == (rows.dtype, rows[5:30].tobytes())
    path = tmp_path / "rows.csv"
    command("read", store, "--between", 0, rows["time"][1] + 1, "--mode", "touching", "--fields", "time", "-o", path)
    assert path.read_text().split() == ["time", *map(str, rows["time"][:2])]


@pytest.mark.parametrize(
    ("compressor", "compress"),
    [
        ("zstd", zstandard.ZstdCompressor(write_checksum=True, write_content_size=False).compress),
        ("zstd", lambda data: zstandard.compress(data) + b"\x50\x2a\x4d\x18\x02\0\0\0hi"),
        ("lz4", lambda data: lz4.frame.compress(data, block_linked=False, block_size=7, block_checksum=True)),
        ("lz4", lambda data: lz4.frame.compress(data, content_checksum=True, store_size=False)),
        ("blosc", lambda data: blosc.compress(data, 2, 1, blosc.SHUFFLE, "zstd")),
        ("blosc", lambda data: blosc.compress(data, 4, 5, blosc.BITSHUFFLE, "lz4")),
    ],
)
def test_other_files_that_strax_reads(tmp_path, compressor, compress):
    store = save(tmp_path, rows := spaced(5001), compressor=compressor)
    with editing(store) as about:
        (store / about["chunks"][0]["filename"]).write_bytes(compress(rows.tobytes()))
        del about["chunks"][0]["filesize"]
    assert all_bytes(store) == hs.open(store)[:].tobytes() == hs.open(store).between(0, math.inf).tobytes()


def test_a_renamed_or_linked_folder(store, tmp_path):
    expected = all_bytes(store)
    (tmp_path / "latest").symlink_to(store)
    for path in (tmp_path / "latest", f"{store}/", shutil.copytree(store, tmp_path / "my copy")):
        assert hs.open(path)[:].tobytes() == expected


@pytest.mark.parametrize("method", ["strax", zipfile.ZIP_DEFLATED, "zip64"])
def test_zipped_stores(store, tmp_path, out, method, monkeypatch):
    archive = tmp_path / "012882.zip"
    if method == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    if method == zipfile.ZIP_DEFLATED:
        shutil.make_archive(tmp_path / "012882", "zip", tmp_path, "data")
    else:
        strax.ZipDirectory.zip_dir(store.parent, archive)
    assert list(hs.open(archive)) == [store.name]
    assert hs.open(archive)[store.name][:].tobytes() == all_bytes(store)
    assert hs.open(archive / store.name).between(0, math.inf).tobytes() == all_bytes(store)
    (report,) = hs.rechunk(archive, out, target_size="1MB")
    assert all_bytes(report.dest) == all_bytes(store)
    with pytest.raises(hs.Error, match="only a local folder"):
        hs.rechunk(archive, in_place=True)


def test_a_damaged_zip_member_is_noticed(tmp_path):
    store, archive = save(tmp_path / "data", spaced(50), compressor="blosc"), tmp_path / "a.zip"
    strax.ZipDirectory.zip_dir(store.parent, archive)
    chunk, content = (store / metadata(store)["chunks"][0]["filename"]).read_bytes(), bytearray(archive.read_bytes())
    content[content.index(chunk) + len(chunk) - 1] ^= 1
    archive.write_bytes(content)
    array = hs.open(archive / store.name)
    for read in (lambda: array[:], lambda: array.between(0, math.inf)):
        with pytest.raises(hs.CorruptError, match="zip checksum"):
            read()
    archive.write_bytes(content[:-30])
    with pytest.raises(hs.CorruptError, match="truncated"):
        hs.open(archive)


def test_remote_stores(store, records, tmp_path, out):
    shutil.copytree(records, store.parent / records.name)
    with slow_store.serve(tmp_path, latency_ms=0) as server:
        for source in (store, records):
            for url in (server.http(f"data/{source.name}"), server.s3(f"data/{source.name}/")):
                array = hs.open(url, storage_options=server.storage_options)
                assert array[:].tobytes() == array.between(0, math.inf).tobytes() == all_bytes(source)
        for pattern in ("data", "data/*-peaks-*"):
            options = {"storage_options": server.storage_options, "overwrite": True}
            reports = hs.rechunk(server.s3(pattern), out, target_size="9MB", **options)
            assert all(all_bytes(report.dest) == all_bytes(store.parent / report.dest.name) for report in reports)
    assert {path.name for path in out.iterdir()} == {store.name, records.name}


def test_metadata_that_only_python_writes_passes_through(store, out):
    with editing(store) as about:
        about["lineage"]["odd"] = [math.nan, -math.inf, 10**30, 1e-7, 'é"\\ NaN']
    assert json.dumps(hs.open(store).attrs["lineage"], sort_keys=True) == json.dumps(about["lineage"], sort_keys=True)
    written = hs.rechunk(store, out).dest
    assert json.dumps(metadata(written)["lineage"]) == json.dumps(metadata(store)["lineage"])
    assert metadata_path(written).read_text() == json.dumps(metadata(written), sort_keys=True, indent=4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda about: about.update(dtype="__import__('os')"), "type description"),
        (lambda about: about.update(dtype="[('time', '>i8')]"), "byte order"),
        (lambda about: about.update(compressor="xz"), "unknown compressor"),
        (lambda about: about.pop("chunks"), "chunks is missing"),
        (lambda about: about["chunks"][1].update(n=2**62), "no store can hold"),
        (lambda about: about["chunks"][1].update(start=1.6e18), "start cannot be"),
        (lambda about: about["chunks"][1].update(filename="../../secret"), "not that of a file in the store"),
    ],
)
def test_bad_metadata_is_refused_by_name(store, change, cause):
    with editing(store) as about:
        change(about)
    with pytest.raises(hs.Error, match=f"metadata.json.*{cause}"):
        hs.open(store)
