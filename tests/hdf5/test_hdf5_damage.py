"""Damaged files and files past the limits give an error of ours, and never a crash, a hang or a wrong value."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hdf5.writers import write_random_file

import hyperslab as hs


@pytest.mark.parametrize("seed", range(6 * int(os.environ.get("HYPERSLAB_SEEDS", "1"))))
def test_truncations_and_bit_flips(tmp_path, seed):
    write_random_file(tmp_path / "a.h5", seed, members=10, version=["earliest", "earliest", "latest"][seed % 3])
    line = [sys.executable, Path(__file__).with_name("mutate.py"), tmp_path / "a.h5", str(seed), "150"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("most", [(6, 6), (None, 6), (None, None)])
def test_where_there_are_checksums_no_flip_changes_a_value(tmp_path, most):
    path, values = tmp_path / "a.h5", np.arange(36).reshape(6, 6)
    with h5py.File(path, "w", libver="latest") as file:
        dataset = file.create_dataset("a", data=values, chunks=(2, 2), maxshape=most, fletcher32=True)
        for number in range(10):
            dataset.attrs[f"n{number}"], file[f"link{number}"] = number, dataset
    original, refused = np.fromfile(path, "u1"), 0
    for place in np.flatnonzero(original)[::2]:
        damaged = original.copy()
        damaged[place] ^= 1 << place % 8
        damaged.tofile(path)
        try:
            array = hs.open(path)["link7"]
            assert (array[:].tolist(), array.attrs["n7"]) == (values.tolist(), 7)
        except (hs.CorruptError, hs.UnsupportedError):
            refused += 1
    assert refused > 100


def test_limits(tmp_path):
    nested = np.dtype("u1")
    for _ in range(40):
        nested = np.dtype([("inner", nested)])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("nested", (1,), nested)
        file["g/" * 300 + "deep"] = 1
        bomb = file.create_dataset("bomb", (2**31,), "u1", chunks=(2**31,), compression="gzip")
        bomb.id.write_direct_chunk((0,), b"tiny")
    ours = hs.open(tmp_path / "a.h5")
    for path, cause in {
        "nested": "nested types",
        "g/" * 300 + "deep": "nested groups",
        "bomb": "decoded bytes",
    }.items():
        with pytest.raises(hs.UnsupportedError, match=f"{cause}.*the limit is"):
            ours[path][0]
