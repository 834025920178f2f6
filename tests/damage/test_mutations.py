"""Truncations and bit flips give an error of ours: never a crash, a hang, a huge allocation or, under a checksum, a
wrong value. HYPERSLAB_SEEDS=10 tries ten times as many."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from damage import samples

COPIES = 500 * int(os.environ.get("HYPERSLAB_SEEDS", "1"))
MOST_SOURCES = 25
WRITERS = {write: count for some in samples.WRITERS.values() for write, count in some.items()}

pytestmark = pytest.mark.filterwarnings("ignore")


def mutate(folder, write, count, checksummed=""):
    for seed in range(count):
        (folder / str(seed)).mkdir()
    sources = [write(folder / str(seed), seed) for seed in range(count)]
    line = [sys.executable, Path(__file__).with_name("mutate.py"), str(COPIES // count), checksummed, *sources]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), f"the damaged file is kept: {done.stdout.splitlines()[-1:]}"


@pytest.mark.parametrize("write", WRITERS)
def test_damage_gives_our_errors_only(tmp_path, write):
    mutate(tmp_path, write, min(WRITERS[write], MOST_SOURCES))


@pytest.mark.parametrize(
    ("write", "count", "files"),
    [
        (samples.hdf5_checksummed, 3, "*.h5"),
        (samples.strax, 3, "peaks-*-0*"),
        (samples.strax_zip, 8, "*.zip"),
        (samples.zarr_checksummed, 10, "c/*/*"),
    ],
)
def test_damage_under_a_checksum_changes_no_value(tmp_path, write, count, files):
    mutate(tmp_path, write, count, files)
