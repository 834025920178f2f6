"""Groups of raw files: layouts, order, refusals and limits."""

import math
import os
import pickle
import subprocess
import sys
import warnings

import h5py
import numpy as np
import pytest
from detector_files import random_frames, write_raw
from numpy.testing import assert_array_equal
from slow_store import serve

import hyperslab as hs

FRAMES = random_frames((12, 5, 7), "<u2")
LAYOUT = {"dtype": "<u2", "sig_shape": (5, 7)}
GAPS = {"file_header": 7, "frame_header": 13, "frame_footer": 3, "file_footer": 1}


@pytest.fixture
def paths(tmp_path):
    return write_raw(tmp_path / "scan", FRAMES, [1] * 12)


def laid_out(frames, nav_shape, sync_offset):
    scan = np.zeros((math.prod(nav_shape), *frames.shape[1:]), frames.dtype)
    for position in range(len(scan)):
        if 0 <= position + sync_offset < len(frames):
            scan[position] = frames[position + sync_offset]
    return scan.reshape(*nav_shape, *frames.shape[1:])


@pytest.mark.filterwarnings("ignore::hyperslab.DataWarning")
@pytest.mark.parametrize("seed", range(150))
def test_random_layouts_read_as_numpy_does(tmp_path, seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["<", ">"]) + rng.choice(["u1", "i1", "u2", "i2", "u4", "i8", "f2", "f4", "f8", "c8", "c16"])
    sig, nav = (tuple(rng.integers(1, 7, rng.integers(least, 4))) for least in (0, 1))
    counts = rng.integers(1, 1 + rng.choice([1, 4, 40]), rng.integers(1, 12))
    frames = random_frames((sum(counts), *sig), dtype, seed)
    gaps = {name: int(rng.choice([0, 1, 13, 9000])) for name in GAPS}
    offset = int(rng.integers(1 - len(frames), len(frames))) * int(rng.integers(2))
    write_raw(tmp_path, frames, counts, **gaps)
    scan, expected = hs.open_raw(tmp_path, dtype, sig, nav, sync_offset=offset, **gaps), laid_out(frames, nav, offset)
    assert scan.dtype == np.dtype(dtype).newbyteorder("=")
    assert_array_equal(scan[...], expected)
    for _ in range(5):
        key = [slice(rng.integers(n), None, rng.choice([1, 2, -1, -3])) for n in expected.shape]
        axis = rng.integers(expected.ndim)
        key[axis] = rng.integers(expected.shape[axis], size=rng.choice([None, 1, 5]))
        assert_array_equal(scan[tuple(key)], expected[tuple(key)])


def test_patterns_and_folders_are_in_natural_order_without_hidden_files(paths):
    folder = paths[0].parent
    (folder / "._frame_0.raw").write_bytes(b"twin")
    (folder / "Thumbs.db").write_bytes(b"index")
    (folder / "results").mkdir()
    for source in (folder, folder / "*.raw", folder / "frame_[0-9]*", folder.parent / "s?an" / "frame_*"):
        assert_array_equal(hs.open_raw(source, **LAYOUT), FRAMES)


def test_a_list_is_taken_as_given(paths):
    order = [5, 0, 5, 11]
    assert_array_equal(hs.open_raw([paths[n] for n in order], **LAYOUT), FRAMES[order])


def test_brackets_in_a_real_name_mean_themselves(tmp_path):
    paths = write_raw(tmp_path / "run[1]", FRAMES, [6, 6])
    assert_array_equal(hs.open_raw(tmp_path / "run[1]" / "*.raw", **LAYOUT), FRAMES)
    assert_array_equal(hs.open_raw(paths[1], **LAYOUT), FRAMES[6:])


def test_a_lost_or_repeated_number_is_refused(paths):
    copy = paths[3].with_name("frame_03.raw")
    copy.write_bytes(paths[3].read_bytes())
    with pytest.raises(hs.CorruptError, match=r"frame_03\.raw and frame_3\.raw repeat a number"):
        hs.open_raw(copy.parent, **LAYOUT)
    copy.unlink()
    paths[9].unlink()
    with pytest.raises(hs.CorruptError, match=r"number 9 is missing between frame_8\.raw and frame_10\.raw"):
        hs.open_raw(copy.parent / "*.raw", **LAYOUT)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        (0, "the file is empty"),
        (5, "its 5 bytes.* 0 frames of 86 bytes"),
        (200, "its 200 bytes.* 2 frames.* 20 bytes more"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_numbers(tmp_path, size, message):
    os.truncate(write_raw(tmp_path, FRAMES, [4, 4, 4], **GAPS)[1], size)
    with pytest.raises(ValueError, match=rf"frame_1\.raw: {message}"):
        hs.open_raw(tmp_path, **LAYOUT, **GAPS)


@pytest.mark.parametrize(
    ("nav_shape", "offset", "notes"),
    [
        ((3, 4), 0, []),
        ((4, 4), 0, ["4 of the 16 positions"]),
        ((2, 5), 0, ["2 frames are unused"]),
        ((3, 4), -1, ["1 of the 12 positions", "1 frames are unused"]),
    ],
)
def test_blank_positions_and_unused_frames_are_told(paths, nav_shape, offset, notes):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hs.open_raw(paths, **LAYOUT, nav_shape=nav_shape, sync_offset=offset)
    for warning, note in zip(caught, notes, strict=True):
        assert (warning.category, warning.filename) == (hs.DataWarning, __file__)
        assert note in str(warning.message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sync_offset": 12}, "too large for 12 frames"),
        ({"sync_offset": -12}, "too large for 12 frames"),
        ({"dtype": "u3"}, "unknown data type"),
        ({"dtype": "S2"}, "pixels are integers"),
        ({"sig_shape": (5, 0)}, "no pixels"),
        ({"sig_shape": (5, -7)}, "cannot be -7"),
        ({"sig_shape": (2**40, 2**40)}, "too large"),
        ({"nav_shape": (3, 0)}, "no positions"),
        ({"nav_shape": (10**6, 10**6)}, "far too large"),
        ({"nav_shape": (1.5, 8)}, "whole numbers"),
        ({"frame_header": 2**63 - 1, "frame_footer": 2**63 - 1}, "another layout"),
    ],
)
def test_bad_arguments_are_refused(paths, change, message):
    with pytest.raises(hs.Error, match=message):
        hs.open_raw(paths, **LAYOUT | change)


def test_a_stray_file_does_not_push_the_scan_aside(tmp_path):
    write_raw(tmp_path, FRAMES, [4, 4, 4])
    FRAMES[:1].tofile(tmp_path / "dark.raw")
    with pytest.raises(hs.Error, match=r"too many for a scan \(3, 4\).*dark\.raw"):
        hs.open_raw(tmp_path, **LAYOUT, nav_shape=(3, 4))
    with pytest.warns(hs.DataWarning, match=r"dark\.raw"):
        assert len(hs.open_raw(tmp_path, **LAYOUT)) == 13


def test_absent_files_are_not_found(tmp_path):
    for source in (tmp_path, tmp_path / "*.raw", tmp_path / "a.raw", tmp_path / "no" / "*.raw", [], [tmp_path / "a"]):
        with pytest.raises(FileNotFoundError):
            hs.open_raw(source, **LAYOUT)


def test_a_file_that_shrinks_after_opening_is_an_error(tmp_path):
    (path,) = write_raw(tmp_path, np.ones((64, 128, 128), "u2"), [64])
    scan = hs.open_raw(path, "u2", (128, 128))
    assert scan.sum() == 64 * 128 * 128
    os.truncate(path, 100_000)
    for read in (scan.sum, scan.center_of_mass, lambda: scan[-1]):
        with pytest.raises(hs.Error, match=r"frame_0\.raw: the file changed after it was opened"):
            read()


def test_an_error_about_one_of_a_list_names_no_other_file(paths):
    scan = hs.open_raw(paths, **LAYOUT)
    os.truncate(paths[1], 1)
    for read in (scan.sum, lambda: scan[:], lambda: hs.verify(scan)):
        with pytest.raises(hs.StorageError) as raised:
            read()
        assert str(raised.value).startswith(f"a list of {len(paths)} files: {paths[1]}: the file changed")


def test_a_pickle_reopens_the_scan_from_another_folder(paths, monkeypatch):
    monkeypatch.chdir(paths[0].parent)
    pickled = pickle.dumps(hs.open_raw("*.raw", **LAYOUT, nav_shape=(3, 4)).view[1:])
    monkeypatch.chdir("/")
    assert len(pickled) < 1000
    assert_array_equal(pickle.loads(pickled), FRAMES.reshape(3, 4, 5, 7)[1:])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_thousands_of_files_need_few_descriptors(tmp_path):
    frames = random_frames((3000, 16, 16), "u2")
    write_raw(tmp_path, frames, [1] * 3000)
    script = f"""
import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
import hyperslab as hs; hs.configure(threads=32)
scan = hs.open_raw({str(tmp_path)!r}, "u2", (16, 16))
print(scan.sum(), scan[::-1].sum())"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.split() == [str(frames.sum())] * 2


def test_thousands_of_small_files_are_read_and_checked_one_by_one(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 4, 1100)
    frames = random_frames((counts.sum(), 40, 40), ">u2")
    paths = write_raw(tmp_path, frames, counts, frame_header=5)
    scan = hs.open_raw(tmp_path, ">u2", (40, 40), frame_header=5)
    for index in (..., np.s_[7:1900:3, 5:9], np.s_[:, 39, 39], np.s_[-1], rng.integers(0, len(frames), 50)):
        assert_array_equal(scan[index], frames[index])
    assert_array_equal(scan.sum(axis=0), frames.sum(axis=0))
    pickled = pickle.dumps(scan)
    assert_array_equal(pickle.loads(pickled)[-1], frames[-1])

    os.truncate(paths[600], 100)
    with pytest.raises(hs.Error, match=r"frame_600\.raw: the file changed"):
        scan.sum()
    assert_array_equal(scan[:100], frames[:100])
    with pytest.raises(hs.Error, match=r"frame_600\.raw: its 100 bytes"):
        hs.open_raw(tmp_path, ">u2", (40, 40), frame_header=5)
    paths[600].unlink()
    with pytest.raises(FileNotFoundError, match=r"frame_600\.raw"):
        scan.sum()


def test_files_on_a_server(tmp_path):
    (tmp_path / "bucket").mkdir()
    write_raw(tmp_path / "bucket" / "scan", FRAMES, [1] * 12, **GAPS)
    with serve(tmp_path, latency_ms=0) as store:
        listed = [store.http(f"bucket/scan/frame_{n}.raw") for n in range(12)]
        for source in ("s3://bucket/scan/frame_*.raw", "s3://bucket/scan", "s3://bucket/scan/", listed):
            scan = hs.open_raw(source, **LAYOUT, **GAPS, storage_options=store.storage_options)
            assert_array_equal(scan, FRAMES)
            assert_array_equal(scan.sum(axis=0), FRAMES.sum(axis=0))


def test_the_command_takes_the_layout(command, tmp_path):
    write_raw(tmp_path / "scan", FRAMES, [5, 7], **GAPS)
    flags = [f"--{name.replace('_', '-')}={length}" for name, length in GAPS.items()]
    source = [tmp_path / "scan" / "*.raw", "--dtype", "<u2", "--sig-shape", "5,7", "--nav-shape", "3,4", *flags]
    assert "(3, 4, 5, 7)" in command("info", *source).stdout
    done = command("read", *source, "--sync-offset", "-2", "-o", tmp_path / "out.npy")
    assert "2 of the 12 positions" in done.stderr
    assert_array_equal(np.load(tmp_path / "out.npy"), laid_out(FRAMES, (3, 4), -2))
    assert "--sig-shape" in command("info", *source[:3], status=2).stderr
    assert "frame_0.raw" in command("info", *source[:5], status=1).stderr


def test_verify_takes_the_layout_for_the_frames_and_not_for_their_copy(command, paths, tmp_path):
    flags = ["--dtype", "<u2", "--sig-shape", "5,7"]
    np.save(tmp_path / "copy.npy", FRAMES)
    with h5py.File(tmp_path / "copy.h5", "w") as file:
        file["same"], file["other"] = FRAMES, FRAMES[::-1]
    command("verify", paths[0].parent, tmp_path / "copy.npy", *flags)
    command("verify", tmp_path / "copy.h5", paths[0].parent, "--path", "same", *flags)
    differing = command("verify", paths[0].parent, tmp_path / "copy.h5", "--other-path", "other", *flags, status=1)
    assert "differ first at" in differing.stderr
