"""Texts, sequences and compounds in numbers that reach the threads and the vectors."""

import h5py
import numpy as np
import pytest
import slow_store
from hdf5.checks import assert_reads_like, assert_same
from hdf5.writers import NUMBERS, pick

import hyperslab as hs

COUNT = 20_000


def texts(rng, count):
    return ["añb€c"[: n % 6] * (1 + n // 990 * 99) + str(n)[: n % 4] for n in rng.integers(1000, size=count).tolist()]


@pytest.mark.parametrize("is_remote", [False, True])
def test_many_texts_and_sequences(tmp_path, is_remote):
    rng, path = np.random.default_rng(0), tmp_path / "bucket/a.h5"
    records = np.zeros(COUNT, [("a", h5py.string_dtype()), ("n", ">i2"), ("b", h5py.vlen_dtype("f8"))])
    records["a"], records["n"] = texts(rng, COUNT), np.arange(COUNT)
    records["b"] = np.fromiter((np.arange(n % 5) / 3 + n for n in range(COUNT)), object)
    path.parent.mkdir()
    with h5py.File(path, "w") as file:
        file["records"] = records
        file.create_dataset("grid", data=records["a"].reshape(200, -1), dtype=h5py.string_dtype(), chunks=(150, 7))
    with slow_store.serve(tmp_path) as store:
        ours, order = hs.open(store.http("bucket/a.h5") if is_remote else path), rng.permutation(COUNT)
        assert ours["grid"][:].ravel().tolist() == records["a"].tolist()
        shuffled = ours["records"][order]
    assert shuffled[["a", "n"]].tolist() == records[order][["a", "n"]].tolist()
    assert list(map(list, shuffled["b"])) == list(map(list, records["b"][order]))


def test_sequences_of_records_with_text(tmp_path):
    rng, record = np.random.default_rng(0), np.dtype([("name", h5py.string_dtype()), ("x", "i4")])
    sequences = [np.array([(text, len(text)) for text in texts(rng, 1 + n % 3)], record) for n in range(50)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("a", (len(sequences),), h5py.vlen_dtype(record))
        for n, sequence in enumerate(sequences):
            dataset[n] = sequence
    assert [one.tolist() for one in hs.open(tmp_path / "a.h5")["a"][:]] == [one.tolist() for one in sequences]


def test_many_fixed_texts(tmp_path):
    stored = np.char.mod(b"n%d", np.arange(200_000)).astype("S7")
    stored[[3, 99_999, -1]] = ["€ñ".encode(), b"a\xffb", "ñññx".encode()]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = stored
    assert hs.open(tmp_path / "a.h5")["a"][:].tolist() == [one.decode(errors="surrogateescape") for one in stored]


def random_compound(rng, depth=0):
    def member():
        if depth < 2 and rng.random() < 0.15:
            return random_compound(rng, depth + 1)
        return np.dtype((pick(rng, [*NUMBERS, ">c8", ">c16"]), pick(rng, [(), (), (), (5,)])))

    return np.dtype([(f"f{n}", member()) for n in range(rng.integers(1, 9))], align=bool(rng.random() < 0.5))


@pytest.mark.parametrize("seed", range(20))
def test_compounds_of_mixed_byte_order(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dtype = random_compound(rng)
    values = np.frombuffer(rng.integers(64, size=300 * dtype.itemsize, dtype="u1"), dtype).reshape(3, 100)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = values
    ours = hs.open(tmp_path / "a.h5")["a"]
    assert_reads_like(ours, values, rng)
    for name in dtype.names:
        assert_same(ours[name], values[name])


def test_long_names_in_a_large_old_group(tmp_path):
    names = [f"{n}{'x' * (n % 7) ** 4}" for n in range(600)]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for n, name in enumerate(names):
            file[name] = n
    assert [hs.open(tmp_path / "a.h5")[name][()] for name in names] == list(range(600))
    assert "5x" not in hs.open(tmp_path / "a.h5")
