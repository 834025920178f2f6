"""`verify`: finding damage in one source, and the first difference between two."""

import re
import shutil

import h5py
import numpy as np
import pytest
import zarr

import hyperslab as hs


def write(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


@pytest.mark.parametrize("seed", range(30))
def test_the_first_difference_is_named_whatever_the_chunks(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(10, 30, 3)).astype("f4")
    values[values > 2] = np.nan
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("g/x", data=values, chunks=tuple(rng.integers(2, 10, 3)), compression="gzip")
    other = zarr.open_group(tmp_path / "b").create_array("g/x", data=values, chunks=rng.integers(5, 30, 3).tolist())
    options = {"max_memory": int(rng.choice([2e4, 1e9]))}
    assert hs.verify(tmp_path / "a.h5", tmp_path / "b", **options) == (1, values.nbytes)

    places = [tuple(rng.integers((3, *values.shape[1:])).tolist()) for _ in range(4)]
    for place in places:
        other[place] = 100
    with pytest.raises(
        hs.MismatchError, match=re.escape(f"differ first at /g/x{list(min(places))}: ") + r"\S+ and 100"
    ):
        hs.verify(tmp_path / "a.h5", tmp_path / "b", **options)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"x": [1, 2], "t": ["a", "b"], "more": 1}, "at /more: only the second has it"),
        ({"t": ["a", "b"]}, "at /x: only the first has it"),
        ({"x/y": 1, "t": ["a", "b"]}, "at /x: an array and a group"),
        ({"x": [1, 2, 3], "t": ["a", "b"]}, r"the shapes \(2,\) and \(3,\)"),
        ({"x": [1.0, 2.0], "t": ["a", "b"]}, "the types int64 and float64"),
        ({"x": [1, 2], "t": np.array([b"a", b"bc"])}, r'/t\[1\]: "b" and "bc"'),
    ],
)
def test_kinds_of_difference(tmp_path, command, other, message):
    paths = write(tmp_path / "a.h5", x=[1, 2], t=["a", "b"]), write(tmp_path / "b.h5", **other)
    with pytest.raises(hs.MismatchError, match=message):
        hs.verify(*paths)
    assert re.search(message, command("verify", *paths, status=1).stderr)


def test_records_are_compared_by_field(tmp_path):
    fields = [("a", "i1"), ("b", "f8", (2,))]
    packed = np.array([(1, [np.nan, 2]), (3, [4, 5])], fields)
    padded = packed.astype(np.dtype(fields, align=True))
    hs.verify(write(tmp_path / "a.h5", r=packed), write(tmp_path / "b.h5", r=padded))
    padded["b"][1, 1] = 6
    with pytest.raises(hs.MismatchError, match=re.escape("/r[1]: {a: 3, b: [4.0, 5.0]} and {a: 3, b: [4.0, 6.0]}")):
        hs.verify(tmp_path / "a.h5", write(tmp_path / "c.h5", r=padded))


def test_damage_in_any_chunk_of_hdf5_is_found(tmp_path, command):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("g/x", data=np.arange(950), chunks=(100,), compression="gzip")
        chunks = [data.id.get_chunk_info(n) for n in range(10)]
    assert "ok: 1 array" in command("verify", tmp_path / "a.h5").stdout
    sound = (tmp_path / "a.h5").read_bytes()
    for chunk in chunks:
        damaged = bytearray(sound)
        damaged[chunk.byte_offset + chunk.size - 6] ^= 1
        (tmp_path / "a.h5").write_bytes(damaged)
        with pytest.raises(hs.CorruptError, match=f"/g/x: chunk at byte {chunk.byte_offset}"):
            hs.verify(tmp_path / "a.h5")
    command("verify", tmp_path / "a.h5", status=1)


@pytest.mark.parametrize("values", [np.arange(50), np.arange(50).astype(str).astype(object).tolist()])
def test_any_flipped_bit_in_our_own_output_is_found(tmp_path, values):
    hs.rechunk(write(tmp_path / "a.h5", x=values), tmp_path / "out", chunks=(20,))
    chunk = tmp_path / "out/x/c/2"
    sound = chunk.read_bytes()
    for position in range(len(sound)):
        chunk.write_bytes(sound[:position] + bytes([sound[position] ^ 1]) + sound[position + 1 :])
        try:
            hs.verify(tmp_path / "out")
        except hs.CorruptError:
            continue
        hs.verify(tmp_path / "a.h5", tmp_path / "out")  # zstd has some bits that mean nothing


@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_metadata_that_is_out_of_date_is_found(tmp_path, version):
    hs.rechunk(write(tmp_path / "a.h5", x=[1, 2], y=[3]), tmp_path / "out", zarr_format=version)
    hs.verify(tmp_path / "out")
    zarr.open_array(tmp_path / "out/y").append([4])
    assert hs.open(tmp_path / "out")["y"][:].tolist() == [3, 4]
    with pytest.raises(hs.CorruptError, match="y: the store's consolidated metadata disagrees"):
        hs.verify(tmp_path / "out")
    shutil.rmtree(tmp_path / "out/x")
    with pytest.raises(hs.CorruptError, match="x: the store's consolidated metadata disagrees"):
        hs.verify(tmp_path / "out")


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("lost", ["g", "g/x"])
def test_a_member_that_lost_its_metadata_is_found(tmp_path, version, lost):
    zarr.open_group(tmp_path, zarr_format=version).create_array("g/x", data=np.arange(1, 9), chunks=(4,))
    (tmp_path / "g/notes").mkdir()
    (tmp_path / "g/notes/README").write_text("no part of the store")
    assert hs.verify(tmp_path).arrays == 1
    for name in ("zarr.json", ".zarray", ".zgroup", ".zattrs"):
        (tmp_path / lost / name).unlink(missing_ok=True)
    with pytest.raises(hs.CorruptError, match=f"{lost}: its metadata is lost"):
        hs.verify(tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_a_member_that_consolidated_metadata_hides_is_found(tmp_path, version):
    hs.rechunk(write(tmp_path / "a.h5", x=[1, 2]), tmp_path / "out", zarr_format=version)
    zarr.create_array(tmp_path / "out/y", data=np.arange(3), zarr_format=version)
    with pytest.raises(hs.CorruptError, match="y: the store's consolidated metadata disagrees"):
        hs.verify(tmp_path / "out")


def test_chunks_that_cross_are_decoded_once(tmp_path):
    values = np.random.default_rng(0).normal(size=(64, 50, 70)).astype("f4")
    values[5, 5] = np.nan
    zarr.create_array(tmp_path / "maps", data=values, chunks=(1, 50, 70))
    series = zarr.create_array(tmp_path / "series", data=values, chunks=(64, 10, 10))
    paths, before = (tmp_path / "maps", tmp_path / "series"), hs.stats()["bytes_decoded"]
    hs.verify(*paths, max_memory="300kB")
    assert hs.stats()["bytes_decoded"] - before == 2 * values.nbytes

    series[5, 5] = -values[5, 5]  # other bytes, and still NaN
    hs.verify(*paths, max_memory="300kB")
    series[40, 33:35] = values[40, [34, 33]]
    with pytest.raises(hs.MismatchError, match=re.escape("[40, 33, 0]")):
        hs.verify(*paths, max_memory="300kB")


def test_views_in_any_order_are_compared(tmp_path):
    values = np.arange(600).reshape(20, 30)
    zarr.create_array(tmp_path / "a", data=values, chunks=(6, 7))
    zarr.create_array(tmp_path / "b", data=values[::-1][:, [4, 2, 9]])
    view = hs.open(tmp_path / "a").view[::-1]
    hs.verify(tmp_path / "b", view.view[:, [4, 2, 9]])
    with pytest.raises(hs.MismatchError, match=re.escape("[0, 0]")):
        hs.verify(tmp_path / "b", view.view[:, [2, 4, 9]])


def test_strax_stores_alone_and_in_folders(corpus, tmp_path, command):
    store = min(
        path.parent for path in (corpus / "strax").rglob("*-metadata.json") if len(list(path.parent.iterdir())) > 1
    )
    shutil.copytree(store, tmp_path / "old" / store.name)
    hs.rechunk(store, tmp_path / "new", compressor="lz4")
    for sources in [[store], [tmp_path / "new"], [store, tmp_path / "new"], [tmp_path / "old", tmp_path / "new"]]:
        assert hs.verify(*sources).nbytes == hs.open(store)[:].nbytes
    next((tmp_path / "new" / store.name).glob("*-0000??")).unlink()
    assert "-0000" in command("verify", tmp_path / "new", status=1).stderr
