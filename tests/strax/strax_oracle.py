"""Small stores written by strax, and checks of ours by strax."""

import ast
import json
from contextlib import contextmanager
from itertools import pairwise

import make_strax
import numpy as np
import strax
from make_strax import EPOCH_NS, GAP_NS, PAUSE_NS, Peaks, RawRecords

COMPRESSORS = ["zstd", "lz4", "blosc", "bz2"]
REWRITTEN = {"chunks", "compressor", "chunk_target_size_mb"}


def metadata_path(store):
    (path,) = store.glob("*metadata.json")
    return path


def metadata(store):
    return json.loads(metadata_path(store).read_text())


@contextmanager
def editing(store):
    content = metadata(store)
    yield content
    metadata_path(store).write_text(json.dumps(content, sort_keys=True, indent=4))


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_at(times, duration=10, plugin=Peaks, seed=0):
    """Rows that start `times` after the epoch, with random bytes in their other fields."""
    dtype = np.dtype(plugin.dtype)
    rows = np.random.default_rng(seed).integers(0, 2, len(times) * dtype.itemsize, np.uint8).view(dtype)
    rows["time"] = EPOCH_NS + np.asarray(times, np.int64)
    if plugin is Peaks:
        rows["endtime"] = rows["time"] + duration
    else:
        rows["length"], rows["dt"] = duration, 1
    return rows


def spaced(count, first=100):
    """Rows with a legal cut between any two."""
    return rows_at(first + 5000 * np.arange(count))


def save(folder, *chunks, compressor="zstd", plugin=Peaks):
    """A store of one chunk for each array, cut just before the next one's first row."""
    ends = [int(after["time"][0]) - 1 for after in chunks[1:]] + [int(strax.endtime(chunks[-1]).max()) + 100]
    return make_strax.save(folder, [(*pair, None) for pair in zip(chunks, ends, strict=True)], plugin, compressor)


def random_store(folder, rng, subruns=0):
    """Overlapping rows and rows of no length, gaps around the legal limit, and empty chunks."""
    plugin, pieces, start = [Peaks, RawRecords][rng.integers(2)], [], EPOCH_NS
    names = [f"run{9 - n}" for n in range(subruns)]  # the order of time is not that of the keys
    for name in names or [None]:
        for _ in range(rng.integers(1, 6)):
            count = rng.choice([0, 1, 40, 200])
            steps = rng.choice([0, 5, GAP_NS + 10, GAP_NS + 11, 9000], count, p=[0.3, 0.4, 0.1, 0.1, 0.1])
            duration = rng.choice([0, 10, 20_000], count, p=[0.1, 0.88, 0.02])
            rows = rows_at(start - EPOCH_NS + np.cumsum(steps), duration, plugin, rng.integers(99))
            end = max(int(strax.endtime(rows).max(initial=start) + rng.choice([0, 1, 3000])), start + bool(name))
            pieces.append((rows, end, name and {name: {"start": start, "end": end}}))
            start = end
        start += PAUSE_NS
    store = make_strax.save(folder, pieces, plugin, COMPRESSORS[rng.integers(4)], subruns=names)
    return store, np.concatenate([rows for rows, _, _ in pieces]).astype(plugin.dtype)


def chunk_rows(store):
    """The rows of each chunk, decoded by strax."""
    about = metadata(store)
    dtype = np.dtype(ast.literal_eval(about["dtype"]))
    return [
        strax.load_file(str(store / chunk["filename"]), about["compressor"], dtype)
        if chunk["n"]
        else np.zeros(0, dtype)
        for chunk in about["chunks"]
    ]


def all_bytes(store):
    return b"".join(rows.tobytes() for rows in chunk_rows(store))


def whole_subruns(about):
    spans = {}
    for chunk in about["chunks"]:
        for name, part in (chunk["subruns"] or {}).items():
            start, end = spans.get(name, (part["start"], part["end"]))
            spans[name] = min(start, part["start"]), max(end, part["end"])
    return spans


def load_in_context(store):
    about = metadata(store)
    context = make_strax.context(store.parent, whole_subruns(about))
    chunks = context.get_iter(about["run_id"], about["data_type"], progress_bar=False, processor="single_thread")
    return b"".join(chunk.data.tobytes() for chunk in chunks)


def legal_cuts(rows, min_gap=GAP_NS):
    return 1 + np.flatnonzero(rows["time"][1:] - np.maximum.accumulate(strax.endtime(rows))[:-1] > min_gap)


def assert_true_metadata(store, subruns=None):
    """Every claim of the metadata holds for the files, and the folder has nothing else."""
    about, prefix = metadata(store), strax.dirname_to_prefix(str(store))
    chunks = about["chunks"]
    assert (about["start"], about["end"]) == (chunks[0]["start"], chunks[-1]["end"])
    assert all(before["end"] == after["start"] for before, after in pairwise(chunks))
    names = {f"{prefix}-metadata.json"}
    for number, (chunk, rows) in enumerate(zip(chunks, chunk_rows(store), strict=True)):
        start, end, ends = chunk["start"], chunk["end"], strax.endtime(rows)
        parts = {name: {"start": max(a, start), "end": min(b, end)} for name, (a, b) in (subruns or {}).items()}
        expected = {"chunk_i": number, "n": len(rows), "nbytes": rows.nbytes, "start": start, "end": end}
        expected["run_id"] = about["run_id"]
        expected["subruns"] = {name: p for name, p in parts.items() if p["start"] < p["end"]} if subruns else None
        if len(rows):
            names.add(name := f"{prefix}-{number:06d}")
            expected |= {"filename": name, "filesize": (store / name).stat().st_size}
            expected |= {"first_time": int(rows["time"][0]), "first_endtime": int(ends[0])}
            expected |= {"last_time": int(rows["time"][-1]), "last_endtime": int(ends[-1])}
            assert start <= rows["time"][0]
            assert ends.max() <= end
        assert chunk == expected
        assert chunk["subruns"] != {}
    assert {path.name for path in store.iterdir()} == names


def assert_best_cuts(store, target, min_gap=GAP_NS):
    """Each chunk ends at the last legal cut within the target, or else at the first, which gives the fewest chunks."""
    rows, chunks = np.concatenate(chunk_rows(store)), metadata(store)["chunks"]
    cuts, expected = np.append(legal_cuts(rows, min_gap), len(rows)), [0]
    while expected[-1] < len(rows) or len(expected) == 1:
        fitting = cuts[(expected[-1] < cuts) & (cuts <= expected[-1] + target // rows.itemsize)]
        expected.append(fitting[-1] if len(fitting) else cuts[cuts >= min(expected[-1] + 1, len(rows))][0])
    assert [chunk["n"] for chunk in chunks] == np.diff(expected).tolist()
    assert [chunk["start"] for chunk in chunks[1:]] == (rows["time"][expected[1:-1]] - min_gap // 2).tolist()


def assert_rechunked(source, store):
    """strax loads the source's rows from `store` in both its ways, and the rest of the metadata is unchanged."""
    before, after, expected = metadata(source), metadata(store), all_bytes(source)
    assert_true_metadata(store, whole_subruns(before))
    assert load_in_context(store) == expected
    assert strax.dry_load_files(str(store), disable=True).tobytes() == expected
    assert {key: after[key] for key in after.keys() - REWRITTEN} == {
        key: before[key] for key in before.keys() - REWRITTEN
    }
