"""Input that would scramble a scan, harm a file or mean something else is refused."""

import h5py
import numpy as np
import pytest
import zarr
from make_frames import Scan, write_mib

import hyperslab as hs

VALUES = np.arange(36, dtype="i4").reshape(6, 6)


@pytest.fixture
def array(tmp_path):
    np.save(tmp_path / "values.npy", VALUES)
    return hs.open(tmp_path / "values.npy")


def test_a_scan_shape_does_not_hide_a_lost_first_file(tmp_path):
    header = write_mib(Scan(nav=(2, 3), sig=(8, 8)), tmp_path, frames_per_file=1)
    (tmp_path / "scan1.mib").unlink()
    with pytest.raises(hs.CorruptError, match="starts with frame 2"):
        hs.open(header, nav_shape=(2, 3))


@pytest.mark.parametrize("unordered", [iter, set])
def test_files_in_no_set_order(tmp_path, unordered):
    with pytest.raises(hs.ArgumentError, match="any order"):
        hs.open_raw(unordered([tmp_path / "a.raw"]), dtype="u1", sig_shape=(2, 2))


def test_numpys_functions_keep_their_meaning_of_where(array):
    mask = np.arange(6) == 0
    assert np.sum(array, where=mask) == np.sum(VALUES, where=mask)
    assert array.sum(where=mask) == VALUES[0].sum()
    np.testing.assert_array_equal(np.concatenate([array, array]), np.concatenate([VALUES, VALUES]))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda array: array.sum(axis=1.0),
        lambda array: array.std(ddof="a"),
        lambda array: array.apply_masks([[1, 2], [3]]),
        lambda array: hs.disk((5, 5), "a"),
        lambda array: hs.disk((5, 5), 2, center=2),
        lambda array: hs.open_raw(5, dtype="u1", sig_shape=(2, 2)),
        lambda array: hs.open_raw(array.source, dtype=None, sig_shape=(2, 2)),
        lambda array: hs.rechunk(5, "nowhere"),
    ],
)
def test_arguments_of_the_wrong_type(array, mistake):
    with pytest.raises(hs.ArgumentError):
        mistake(array)


def test_overwriting_spares_a_users_file_with_a_number_for_a_name(array, tmp_path):
    hs.rechunk(array, tmp_path / "out.zarr", chunks=(2, 2))
    (tmp_path / "out.zarr/notes").mkdir()
    (tmp_path / "out.zarr/notes/2024").write_text("mine")
    with pytest.raises(hs.ExistsError, match="notes/2024"):
        hs.rechunk(array, tmp_path / "out.zarr", chunks=(3, 3), overwrite=True)


def test_overwriting_spares_what_the_source_links_to(tmp_path):
    zarr.open_group(tmp_path / "big.zarr").create_array("a", data=VALUES)
    zarr.open_group(tmp_path / "part.zarr")
    (tmp_path / "part.zarr/x").symlink_to(tmp_path / "big.zarr/a")
    with pytest.raises(hs.ArgumentError, match="link"):
        hs.rechunk(tmp_path / "part.zarr", tmp_path / "big.zarr", chunks=(2, 2), overwrite=True)
    np.testing.assert_array_equal(hs.open(tmp_path / "part.zarr")["x"], VALUES)


@pytest.mark.parametrize("compressor", ["blosc", "lz4"])
def test_zarr_chunks_get_a_checksum_where_the_compressor_has_none(array, tmp_path, compressor):
    hs.rechunk(array, tmp_path / "out.zarr", chunks=(6, 6), compressor=compressor)
    chunk = tmp_path / "out.zarr/c/0/0"
    chunk.write_bytes(bytes(byte ^ (at == 40) for at, byte in enumerate(chunk.read_bytes())))
    with pytest.raises(hs.CorruptError, match="crc32c"):
        hs.open(tmp_path / "out.zarr")[...]


@pytest.mark.parametrize(
    "url",
    [
        " http://127.0.0.1:1/a?token=SECRET",
        "http:/127.0.0.1:1/a?token=SECRET",
        "simplecache::http://127.0.0.1:1/a?token=SECRET",
        "http://user:SECRET?more@127.0.0.1:1/a",
    ],
)
def test_urls_that_are_not_well_formed_keep_their_secrets(url):
    with pytest.raises(hs.Error) as raised:
        hs.open(url)
    assert "SECRET" not in str(raised.value)


def test_absolute_paths_behind_an_external_link_stay_in_that_file(tmp_path):
    for name, value in (("main", 1), ("other", 2)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["a"], file["link"] = value, h5py.ExternalLink("other.h5", "/group")
            file.create_group("group")
    file = hs.open(tmp_path / "main.h5")
    assert (file["group"]["/a"][()], file["link"]["/a"][()]) == (1, 2)


def test_a_group_with_many_links_is_copied_whole_behind_each(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["instrument/gain"] = [1, 2]
        for number in range(40):
            file[f"entry_{number}"] = file["instrument"]
    hs.rechunk(tmp_path / "a.h5", tmp_path / "a.zarr")
    assert sum(isinstance(node, hs.Array) for _, node in hs.open(tmp_path / "a.zarr").walk()) == 41


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("allow_outside", lambda f: hs.open(f.source, allow_outside="false")),
        ("where", lambda f: f.table("a", where="a > 1")),
        ("where", lambda f: f.table("a", where={0: (1, 2)})),
        ("columns", lambda f: f.table(f["a"])),
        ("arrays", lambda f: f.read({0: 1})),
        ("raw", lambda f: f["a"].sum(raw="no")),
        ("fields", lambda f: f["a"].between(0, 1, fields=3)),
        ("mode", lambda f: f["a"].between(0, 1, mode=None)),
        ("compressor", lambda f: hs.rechunk(f, f.source + ".zarr", compressor=zarr.codecs.ZstdCodec())),
        ("overwrite", lambda f: hs.rechunk(f, f.source + ".zarr", overwrite="no")),
        ("threads", lambda f: hs.configure(threads="2")),
        ("source", lambda f: hs.table(None, "a")),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(tmp_path, name, call):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = VALUES
    group = hs.open(tmp_path / "a.h5", allow_incomplete=1)
    with pytest.raises(hs.ArgumentError, match=f"^(a )?{name} "):
        call(group)
