"""The filters that we decode ourselves, on chunks that are large enough to reach all their paths."""

import h5py
import hdf5plugin
import numpy as np
import pytest
from hdf5.checks import assert_reads_like
from hdf5.writers import pick

import hyperslab as hs

INNER = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
FILTERS = {
    "lzf": {"compression": "lzf"},
    "shuffle lzf": {"compression": "lzf", "shuffle": True},
    **{f"bitshuffle {name}": hdf5plugin.Bitshuffle(cname=name) for name in ["none", "lz4", "zstd"]},
    "bitshuffle in long blocks": hdf5plugin.Bitshuffle(nelems=20_008),
    **{f"blosc {name} {n}": hdf5plugin.Blosc(name, 1 + 2 * n, n) for name in INNER for n in range(3)},
    **{f"blosc2 {name} {n}": hdf5plugin.Blosc2(name, 1 + n, n) for name in INNER for n in range(4)},
    "blosc plain": hdf5plugin.Blosc(clevel=0),
    "blosc2 plain": hdf5plugin.Blosc2(clevel=0),
}
SHAPES = [(100_003,), (65_536,), (301, 333), (41, 50, 47), (7, 9, 30, 40)]


def mixed_bytes(rng, length):
    """Noise, runs, and repeats from near and far."""
    content = bytearray(rng.bytes(9))
    while len(content) < length:
        count, distance = int(2 ** rng.uniform(1, 12)), int(min(len(content), 2 ** rng.uniform(0, 16)))
        repeated = content[-distance:][:count] * (count // distance + 1)
        content += rng.bytes(count // 8) if rng.random() < 0.3 else repeated[:count]
    return bytes(content[:length])


@pytest.mark.parametrize("name", FILTERS)
def test_large_chunks(tmp_path, name):
    rng, expected = np.random.default_rng(list(FILTERS).index(name)), {}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for dtype in map(np.dtype, ["u1", "u2", "u4", "u8", pick(rng, ["3u1,", "2u8,", "5u4,"])]):
            shape = pick(rng, SHAPES)
            count = int(np.prod(shape))
            noisy = np.frombuffer(mixed_bytes(rng, count * dtype.itemsize), dtype)
            # Whole chunks of one value, and bytes that are the same in every element, are stored in special ways.
            constant = [np.full(count * dtype.itemsize, byte, "u1").view(dtype) for byte in (0, 7)]
            values = np.concatenate([part.reshape(shape) for part in [noisy, *constant]])
            expected[file.create_dataset(str(dtype.itemsize), data=values, chunks=shape, **FILTERS[name]).name] = values
    ours = hs.open(tmp_path / "a.h5")
    for path, values in expected.items():
        assert_reads_like(ours[path], values, rng, selections=1)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["i1", "i2", "u4", "i8", "f4", "f8"])
def test_scale_offset_that_saves_no_bits(tmp_path, order, code):
    rng, dtype = np.random.default_rng(0), np.dtype(order + code)
    is_float = dtype.kind == "f"
    values = (rng.standard_normal(999) * 1e30).astype(dtype) if is_float else np.frombuffer(rng.bytes(8000), dtype)
    factors = [2] if is_float else [0, 8 * dtype.itemsize]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for factor in factors:
            file.create_dataset(str(factor), data=values, chunks=values.shape, scaleoffset=factor)
    for factor in factors:
        np.testing.assert_equal(hs.open(tmp_path / "a.h5")[str(factor)][:], values)
