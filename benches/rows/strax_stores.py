"""strax stores with other compressors and chunks than those of the named cases."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
from ast import literal_eval
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from limits import CORES, on_cores

from rows import Floor, Input, Row

COPY = "copy"


def write(folder: Path, scale: float, random: np.random.Generator, mb: float, **form: Any) -> None:
    import make_strax

    make_strax.make(folder, mb * scale, seed=int(random.integers(1000)), **form)


def store_in(folder: Path) -> Path:
    (store,) = folder.glob("*-*-*")
    return store


def metadata_of(store: Path) -> Any:
    (path,) = store.glob("*-metadata.json")
    return json.loads(path.read_text())


def ours_load(folder: Path, key: Any) -> np.ndarray:
    import hyperslab

    return np.asarray(hyperslab.open(store_in(folder))[key])


def strax_load(folder: Path, key: Any, threads: int) -> np.ndarray:
    """strax's loader of one file, without the cost of a Context."""
    import strax

    store = store_in(folder)
    metadata = metadata_of(store)
    dtype = np.dtype(literal_eval(metadata["dtype"]))

    def load(chunk: Any) -> np.ndarray:
        rows = strax.load_file(str(store / chunk["filename"]), metadata["compressor"], dtype)
        # NumPy copies rows field by field, and bytes at once.
        return np.asarray(rows.view("u1") if key is ... else rows[key].copy())

    with ThreadPoolExecutor(threads) as pool:
        joined = np.concatenate(list((pool.map if threads > 1 else map)(load, metadata["chunks"])))
    return joined.view(dtype) if key is ... else joined


def codec_seconds(folder: Path, is_kept: bool) -> float:
    import strax

    store = store_in(folder)
    metadata = metadata_of(store)
    decompress = strax.io.COMPRESSORS[metadata["compressor"]]["decompress"]
    share = sum(chunk["nbytes"] for chunk in metadata["chunks"]) // CORES
    memory = on_cores(lambda _: np.empty(share, "u1")[::4096].fill(1), range(CORES)) if is_kept else 0
    return memory + on_cores(lambda chunk: decompress((store / chunk["filename"]).read_bytes()), metadata["chunks"])


def remove_copy(folder: Path) -> None:
    shutil.rmtree(folder / COPY, ignore_errors=True)


def rows_in_copy(folder: Path) -> int:
    return sum(chunk["n"] for chunk in metadata_of(store_in(folder / COPY))["chunks"])


def ours_command(folder: Path) -> int:
    remove_copy(folder)
    arguments = ["rechunk", str(store_in(folder)), str(folder / COPY), "--target-size", "20MB"]
    subprocess.run([sys.executable, "-m", "hyperslab", *arguments], check=True, capture_output=True)
    return rows_in_copy(folder)


def strax_rechunker(folder: Path) -> int:
    """Called here, so that strax does not pay for its import and compilation as its command would."""
    import strax

    remove_copy(folder)
    (folder / COPY).mkdir()
    strax.rechunker(str(store_in(folder)), str(folder / COPY), target_size_mb=20, parallel="thread", max_workers=CORES)
    return rows_in_copy(folder)


def loading(name: str, work: str, source: Input, key: Any = ...) -> Row:
    is_kept = key is ...
    return Row(
        name,
        work,
        source,
        partial(ours_load, key=key),
        {
            "strax": partial(strax_load, key=key, threads=1),
            "strax on threads": partial(strax_load, key=key, threads=CORES),
        },
        Floor("the codec and new memory" if is_kept else "the codec", partial(codec_seconds, is_kept=is_kept)),
        check=lambda ours, theirs: np.testing.assert_equal(ours.tobytes() == theirs.tobytes(), True),
        environment="strax",
    )


def store(name: str, **form: Any) -> Input:
    return Input(f"strax-{name}", partial(write, **form))


TINY = store("tiny", mb=40, chunk_mb=0.02, kind="peaks")

ROWS = [
    loading("strax-blosc", "100 MB of strax records in one Blosc chunk", store("blosc", mb=100, compressor="blosc")),
    loading(
        "strax-lz4", "100 MB of strax records in five lz4 chunks", store("lz4", mb=100, chunk_mb=21, compressor="lz4")
    ),
    loading(
        "strax-bz2", "8 MB of strax records in four bz2 chunks", store("bz2", mb=8, chunk_mb=2.2, compressor="bz2")
    ),
    loading(
        "strax-field", "One field of 100 MB of strax records in zstd", store("zstd", mb=100, chunk_mb=10), "channel"
    ),
    loading("strax-tiny-chunks", "40 MB of strax peaks in chunks of 20 kB", TINY),
    Row(
        "strax-merge-tiny",
        "`rechunk` of strax chunks of 20 kB to chunks of 20 MB",
        TINY,
        ours_command,
        {"strax": strax_rechunker},
        through="command",
        before=remove_copy,
        environment="strax",
    ),
]
