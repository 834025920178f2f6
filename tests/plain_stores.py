"""Small strax stores, for tests that run without strax."""

import bz2
import json

import numpy as np

DTYPE = np.dtype([("time", "<i8"), ("endtime", "<i8"), ("area", "<f4")])
SPACING = 10_000


def write_store(parent, run, chunk_rows):
    """Returns the store's folder and its rows."""
    rows, folder = np.zeros(sum(chunk_rows), DTYPE), parent / f"{run}-peaks-abcdefghij"
    rows["time"] = np.arange(len(rows)) * SPACING
    rows["endtime"], rows["area"] = rows["time"] + 10, np.random.default_rng(int(run)).random(len(rows))
    folder.mkdir(parents=True)
    chunks, first = [], 0
    for number, count in enumerate(chunk_rows):
        part, name = rows[first : first + count], f"peaks-abcdefghij-{number:06}"
        span = {"start": first * SPACING, "end": (first + count) * SPACING}
        chunks.append({"chunk_i": number, "n": count, "nbytes": part.nbytes, "run_id": run, "subruns": None, **span})
        if count:
            chunks[-1] |= {"filename": name, "filesize": (folder / name).write_bytes(bz2.compress(part.tobytes()))}
        first += count
    metadata = {
        "run_id": run,
        "data_type": "peaks",
        "data_kind": "peaks",
        "lineage_hash": "abcdefghij",
        "lineage": {},
        "dtype": repr(DTYPE.descr),
        "compressor": "bz2",
        "chunks": chunks,
        "start": 0,
        "end": first * SPACING,
        "writing_ended": 1.0,
    }
    (folder / "peaks-abcdefghij-metadata.json").write_text(json.dumps(metadata))
    return folder, rows
