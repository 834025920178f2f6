"""Rechunking gives stores that strax loads, with equal rows, the best cuts and true metadata."""

import bz2
import shutil

import lz4.frame
import make_strax
import numpy as np
import pytest
import strax
import zstandard
from make_strax import EPOCH_NS, PAUSE_NS
from strax_oracle import (
    COMPRESSORS,
    all_bytes,
    assert_best_cuts,
    assert_rechunked,
    assert_true_metadata,
    chunk_rows,
    editing,
    metadata,
    metadata_path,
    random_store,
    rows_at,
    save,
    snapshot,
    spaced,
)

import hyperslab as hs

pytestmark = pytest.mark.filterwarnings("ignore::hyperslab.DataWarning")


def stored_bytes(store):
    return sum(chunk.get("filesize", 0) for chunk in metadata(store)["chunks"])


def boundaries(store):
    return [(chunk["start"], chunk["end"], chunk["n"]) for chunk in metadata(store)["chunks"]]


@pytest.mark.parametrize("seed", range(60))
def test_random_stores(tmp_path, seed):
    rng = np.random.default_rng(seed)
    source, rows = random_store(tmp_path / "data", rng, subruns=[0, 0, 3][seed % 3])
    target, min_gap = int(rng.choice([1, 2000, 9000, 40_000, 10**9])), int(rng.choice([1000, 1000, 0, 8000]))
    # A budget of a few bytes holds back no rows, so each cut is found by looking ahead.
    options = {"compressor": COMPRESSORS[seed % 4], "min_gap": min_gap, "max_memory": rng.choice(["8", "1GiB"])}
    plan = hs.rechunk(source, tmp_path / "out", target_size=target, dry_run=True, **options)
    assert not (tmp_path / "out").exists()
    store = hs.rechunk(source, tmp_path / "out", target_size=target, **options).dest
    assert_rechunked(source, store)
    assert_best_cuts(store, target, min_gap)
    assert [(chunk.start, chunk.end, chunk.n) for chunk in plan.chunks] == boundaries(store)
    assert metadata(store)["chunk_target_size_mb"] == target / 1e6
    assert hs.open(store)[:].tobytes() == rows.tobytes()

    same = hs.rechunk(source, tmp_path / "same", compressor=options["compressor"]).dest
    assert_rechunked(source, same)
    assert (boundaries(same), metadata(same)["compressor"]) == (boundaries(source), options["compressor"])


@pytest.mark.parametrize("compressor", COMPRESSORS)
def test_chunks_of_many_segments_are_one_frame_and_no_larger_than_strax_s(tmp_path, records, compressor):
    rows = np.concatenate(chunk_rows(records))[: 32_000 if compressor == "bz2" else None]
    source = save(tmp_path / "data", rows, compressor=compressor, plugin=make_strax.RawRecords)
    store = hs.rechunk(source, tmp_path / "out").dest
    assert_rechunked(source, store)
    assert hs.open(store)[:].tobytes() == rows.tobytes()
    assert stored_bytes(store) <= 1.03 * stored_bytes(source)
    content = (store / metadata(store)["chunks"][0]["filename"]).read_bytes()
    assert strax.io.COMPRESSORS[compressor]["decompress"](content) == rows.tobytes()
    if compressor == "zstd":
        frame = zstandard.get_frame_parameters(content)
        assert (frame.content_size, frame.has_checksum) == (rows.nbytes, True)
    elif compressor == "lz4":
        frame = lz4.frame.get_frame_info(content)
        assert (frame["content_size"], frame["content_checksum"]) == (rows.nbytes, True)
    elif compressor == "bz2":
        assert bz2.BZ2Decompressor().decompress(content) == rows.tobytes()


@pytest.mark.parametrize("compressor", COMPRESSORS)
def test_rows_of_noise_and_of_runs(tmp_path, out, compressor):
    """Noise does not compress, and runs of four bytes grow in bzip2's first pass."""
    rows = spaced(16_000)
    content, rng = rows.view(np.uint8).reshape(len(rows), -1)[:, 16:], np.random.default_rng(0)
    content[:6000] = rng.integers(0, 256, content[:6000].shape)
    content[6000:13_000] = np.arange(content.shape[1]) // 4
    content[13_000:] = 0
    source = save(tmp_path / "data", rows)
    assert all_bytes(hs.rechunk(source, out, compressor=compressor, max_memory="1MB").dest) == rows.tobytes()


@pytest.mark.parametrize("max_memory", ["1MB", "1GiB"])
def test_split_and_merge_back(records, tmp_path, max_memory):
    split = hs.rechunk(records, tmp_path / "split", target_size="2.5MB", max_memory=max_memory).dest
    merged = hs.rechunk(split, tmp_path / "merged", target_size="20 mb", max_memory=max_memory).dest
    for store, target in ((split, 2_500_000), (merged, 20_000_000)):
        assert_rechunked(records, store)
        assert_best_cuts(store, target)
        assert stored_bytes(store) <= 1.03 * stored_bytes(records)
    assert boundaries(merged) == boundaries(records)


def test_real_stores_from_2018(corpus, tmp_path):
    for source in sorted((corpus / "strax").glob("*-*-*")):
        (rows,) = chunk_rows(source)
        assert hs.open(source)[:].tobytes() == rows.tobytes()
        with pytest.warns(hs.DataWarning, match="1 of 5 chunks stay whole.* 3119428 bytes"):
            split = hs.rechunk(source, tmp_path / "split", target_size="500kB").dest
        merged = hs.rechunk(split, tmp_path / "merged", target_size="200MB").dest
        for store in (split, merged):
            assert_true_metadata(store)
            assert strax.dry_load_files(str(store), disable=True).tobytes() == rows.tobytes()
            chunks = strax.continuity_check(strax.FileSytemBackend().loader(str(store)))
            assert b"".join(chunk.data.tobytes() for chunk in chunks) == rows.tobytes()
            assert stored_bytes(store) <= 1.03 * stored_bytes(source)
        about = metadata(merged)
        assert (about["run_id"], about["comment"]) == (source.name.split("-")[0], metadata(source)["comment"])
        assert boundaries(merged) == [(rows["time"][0], strax.endtime(rows).max(), 20_000)]


@pytest.mark.parametrize("target", [None, 5000])
def test_an_old_store_of_several_chunks_is_upgraded(store, target):
    rows = np.concatenate(chunk_rows(store))
    with editing(store) as about:
        about["strax_version"] = "0.8.8"
        for entry in (about, *about["chunks"]):
            for key in ("start", "end", "run_id", "subruns"):
                entry.pop(key, None)
        for chunk in about["chunks"]:
            chunk["filename"] = (store / chunk["filename"]).rename(store / chunk["filename"][-6:]).name
    metadata_path(store).rename(store / "metadata.json")
    span = rows["time"][[19, 41]] + 5
    assert hs.open(store).between(*span).tobytes() == rows[20:41].tobytes()
    assert hs.open(store).between(*span, mode="touching").tobytes() == rows[19:42].tobytes()
    report = hs.rechunk(store, in_place=True, target_size=target)
    assert [chunk.n for chunk in report.chunks] == ([20, 20, 20] if target is None else [21, 21, 18])
    assert_true_metadata(store)
    assert make_strax.context(store.parent).get_array("012882", "peaks", progress_bar=False).tobytes() == rows.tobytes()


def test_the_only_gap_may_lie_past_the_target(tmp_path, out):
    source = save(tmp_path / "data", rows_at([*range(50), *range(9000, 9003)]))
    report = hs.rechunk(source, out, target_size=2000)
    assert [(chunk.n, chunk.oversized) for chunk in report.chunks] == [(50, True), (3, False)]
    assert_rechunked(source, report.dest)


def test_a_target_below_one_row(store, out):
    assert [chunk.n for chunk in hs.rechunk(store, out, target_size=1).chunks] == [1] * 60


def test_a_gap_of_exactly_min_gap_or_under_a_long_row_is_no_cut(tmp_path, out):
    rows = rows_at([0, 1010, 2021, 10_000, 20_000, 40_000], duration=[10, 10, 30_000, 10, 10, 10])
    assert [chunk.n for chunk in hs.rechunk(save(tmp_path / "data", rows), out, target_size=1).chunks] == [2, 3, 1]


@pytest.mark.filterwarnings("ignore:overflow")
def test_length_times_dt_has_64_bits(tmp_path, out):
    rows = rows_at([0, 4 * 10**9, 6 * 10**9], plugin=make_strax.RawRecords)
    rows["length"][[0, 2]], rows["dt"][[0, 2]] = 5 * 10**6, 1000
    source = make_strax.save(tmp_path / "data", [(rows, EPOCH_NS + 12 * 10**9, None)])
    chunks = metadata(hs.rechunk(source, out, target_size=1).dest)["chunks"]
    assert [(chunk["n"], chunk["first_endtime"] - EPOCH_NS) for chunk in chunks] == [(2, 5 * 10**9), (1, 11 * 10**9)]
    assert len(hs.open(source).between(EPOCH_NS + 3 * 10**9, EPOCH_NS + 3 * 10**9 + 1, mode="touching")) == 1


def test_a_store_without_rows_becomes_one_chunk(tmp_path, out):
    source = make_strax.save(tmp_path / "data", [(spaced(0), EPOCH_NS + n, None) for n in (5, 9)], make_strax.Peaks)
    store = hs.rechunk(source, out, target_size="1MB").dest
    assert boundaries(store) == [(EPOCH_NS, EPOCH_NS + 9, 0)]
    assert_rechunked(source, store)


def test_spans_that_strax_handed_down_whole_are_cut_to_size(tmp_path, out):
    """strax's own rechunker leaves such spans, and even a chunk that lies in a pause."""
    late = PAUSE_NS + 50_000
    spans = {
        "b": {"start": EPOCH_NS, "end": EPOCH_NS + 50_000},
        "a": {"start": EPOCH_NS + late, "end": EPOCH_NS + 2 * late},
    }
    pieces = [(spaced(10), EPOCH_NS + 60_000), (spaced(0), EPOCH_NS + 70_000), (spaced(10, late), EPOCH_NS + 2 * late)]
    source = make_strax.save(tmp_path / "data", [(*p, spans) for p in pieces], make_strax.Peaks, subruns=spans)
    for target, counts in ((None, [10, 10]), (1200, [5, 5, 5, 5])):
        report = hs.rechunk(source, out, target_size=target, overwrite=True)
        assert [chunk.n for chunk in report.chunks] == counts
        assert_rechunked(source, report.dest)


def test_a_pause_between_chunks_is_no_hole(tmp_path, out):
    source = make_strax.make(tmp_path / "data", mb=0.1, superrun=2, kind="peaks")
    with editing(source) as about:
        about["chunks"][1]["start"] += PAUSE_NS
    assert_rechunked(source, hs.rechunk(source, out, target_size="1MB").dest)


def test_temp_inside_a_name_and_a_final_slash_are_ordinary(tmp_path, out):
    class Templates(make_strax.Peaks):
        provides = "peak_templates"

    context = make_strax.context(tmp_path / "data")
    context.register(Templates)
    key, about = context.key_for("1", "peak_templates"), context.get_single_plugin("1", "peak_templates")
    saver, rows = context.storage[0].saver(key, about.metadata("1", "peak_templates")), spaced(60)
    saver.save(about.chunk(start=EPOCH_NS, end=2 * EPOCH_NS, data=rows, run_id="1"), 0)
    saver.close()
    source = tmp_path / "data" / str(key)
    written = hs.rechunk(source, f"{out / source.name}/", target_size=5000).dest
    assert written == out / source.name
    assert_true_metadata(written)
    context.storage = [strax.DataDirectory(str(out))]
    assert context.get_array("1", "peak_templates", progress_bar=False).tobytes() == rows.tobytes()


def test_the_source_may_be_open_and_the_result_is_repeatable(records, tmp_path):
    first = hs.rechunk(hs.open(records), tmp_path / "first", target_size="9MB").dest
    copy = shutil.copytree(records, tmp_path / records.name)
    hs.rechunk(hs.open(copy), in_place=True, target_size="9MB")
    assert snapshot(first) == snapshot(copy)
    with pytest.raises(hs.Error, match="whole strax store"):
        hs.rechunk(hs.open(copy).view[:10], in_place=True)
