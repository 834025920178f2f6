"""The formats that describe themselves, as vendors and users save them."""

import os
import pickle
import shutil
import warnings

import numpy as np
import pytest
from detector_files import (
    merlin_frame,
    random_frames,
    write_blo,
    write_empad,
    write_mib,
    write_mrc,
    write_seq,
    write_tvips,
)
from numpy.testing import assert_array_equal
from slow_store import serve

import hyperslab as hs

pytestmark = pytest.mark.filterwarnings("error::hyperslab.DataWarning")

SCAN = random_frames((3, 4, 6, 64), "u2", high=4096)
STACK = SCAN.reshape(12, 6, 64)
EMPAD = random_frames((2, 3, 128, 128), "f4")


def assert_holds(source, expected, **options):
    array = hs.open(source, **options)
    assert_array_equal(array[...], expected.astype(expected.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("sig", [(5, 256), (6, 512)])
@pytest.mark.parametrize(("depth", "dtype"), [(1, "u1"), (6, "u1"), (12, "u2"), (24, "u4")])
def test_every_kind_of_merlin_frame(tmp_path, depth, dtype, sig, raw):
    scan = random_frames((3, 5, *sig), dtype, high=2**depth)
    header = write_mib(tmp_path, scan, depth, raw, per_file=4)
    assert_holds(header, scan)
    assert_array_equal(hs.open(header)[::-1, [0, 1, 4], 2:, ::3], scan[::-1, [0, 1, 4], 2:, ::3])
    assert_array_equal(hs.open(header).sum(axis=(0, 1)), scan.sum(axis=(0, 1)))


def test_merlin_opens_from_its_header_a_member_a_pattern_or_its_folder(tmp_path):
    header = write_mib(tmp_path, SCAN, per_file=1)
    (tmp_path / "._scan1.mib").write_bytes(b"twin")
    np.save(tmp_path / "result.npy", np.ones(3))
    for source in (
        header,
        tmp_path / "scan10.mib",
        tmp_path / "*.mib",
        tmp_path / "scan*",
        tmp_path / "*.hdr",
        tmp_path,
    ):
        assert_holds(source, SCAN)
    assert_holds(tmp_path / "scan[2-4].mib", STACK[1:4])
    assert_holds([tmp_path / "scan7.mib", tmp_path / "scan2.mib"], STACK[[6, 1]])
    assert hs.open(header).attrs["Frames per Trigger (Number)"] == "4"


def test_merlin_acquisitions_in_one_folder_stay_apart(tmp_path):
    stems = ["scan", "scanRAW", "scan2", "scan20"]
    for n, stem in enumerate(stems):
        write_mib(tmp_path, SCAN[:, n:], stem=stem)
    for n, stem in enumerate(stems):
        assert_holds(tmp_path / f"{stem}.hdr", SCAN[:, n:])
        assert_holds(tmp_path / f"{stem}.mib", SCAN[:, n:])
    with pytest.raises(ValueError, match=r"several scans here; name one of scan\.hdr, scan2\.hdr"):
        hs.open(tmp_path)
    for header in tmp_path.glob("*.hdr"):
        header.unlink()
    assert_holds(tmp_path / "scan2.mib", SCAN[:, 2:].reshape(-1, 6, 64))


def test_merlin_without_a_header_has_one_axis(tmp_path):
    write_mib(tmp_path, SCAN, per_file=5).unlink()
    assert_holds(tmp_path / "scan2.mib", STACK)
    assert_holds(tmp_path, SCAN, nav_shape=(3, 4))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(b"\r\n", b"\n"),
        lambda text: text.replace(b"\r\n", b"\r"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\t", b"    ").rstrip(),
        lambda text: text.replace(b"End", b"Sample:\t5 \xb5m\r\n\r\nEnd"),
        bytes.upper,
    ],
)
def test_merlin_headers_as_users_save_them(tmp_path, resave):
    header = write_mib(tmp_path, SCAN)
    (tmp_path / "SCAN.HDR").write_bytes(resave(header.rename(tmp_path / "old").read_bytes()))
    for source in (tmp_path / "SCAN.HDR", tmp_path / "scan.mib", tmp_path):
        assert_holds(source, SCAN)


def test_the_scan_shape_of_merlin_can_be_stated_or_overridden(tmp_path):
    header = write_mib(tmp_path, SCAN, extra=["ScanX:\t2", "ScanY:\t6"])
    assert_holds(header, SCAN.reshape(6, 2, 6, 64))
    with pytest.warns(hs.DataWarning, match="2 frames are unused"):
        shifted = hs.open(header, nav_shape=(2, 5), sync_offset=2)
    assert_array_equal(pickle.loads(pickle.dumps(shifted)), STACK[2:].reshape(2, 5, 6, 64))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda files: files[1].unlink(), r"scan3\.mib: it starts with frame 7, but .*scan1\.mib ends with frame 3"),
        (lambda files: files[0].unlink(), r"scan2\.mib: it starts with frame 4.*sync offset of -3"),
        (lambda files: shutil.copy(files[1], files[2]), r"scan3\.mib: it starts with frame 4.*repeated"),
        (
            lambda files: os.truncate(files[1], 2 * 1152),
            r"scan2\.mib ends with frame 5: a file or some frames are missing",
        ),
        (lambda files: os.truncate(files[3], 2000), r"scan4\.mib: its 2000 bytes are 1 frames of 1152 bytes"),
        (lambda files: os.truncate(files[2], 0), r"scan3\.mib: the file is empty"),
        (lambda files: files[2].write_bytes(merlin_frame(STACK[0, :3], 7, 12, False)), r"scan3\.mib: its frames are"),
        (lambda files: [file.unlink() for file in files], r"neither scan\.mib nor scan1\.mib"),
    ],
)
def test_merlin_files_that_would_shift_the_scan_are_named(tmp_path, damage, message):
    header = write_mib(tmp_path, SCAN, per_file=3)
    damage(sorted(tmp_path.glob("*.mib")))
    with pytest.raises(hs.Error, match=message):
        hs.open(header)


def test_a_frame_lost_within_a_merlin_file_is_named(tmp_path):
    header = write_mib(tmp_path, SCAN)
    data = (tmp_path / "scan.mib").read_bytes()
    (tmp_path / "scan.mib").write_bytes(data[: 7 * 1152] + data[8 * 1152 :])
    with pytest.raises(hs.CorruptError, match=r"scan\.mib: frame 9 follows frame 7"):
        hs.open(header)


def test_each_of_a_great_many_merlin_files_is_checked(tmp_path):
    scan = random_frames((40, 30, 2, 64), "u2")
    header = write_mib(tmp_path, scan, per_file=1)
    assert_holds(header, scan)
    shutil.copy(tmp_path / "scan7.mib", tmp_path / "scan500.mib")
    for read in (np.asarray, np.sum):
        with pytest.raises(hs.CorruptError, match=r"scan500\.mib: it starts with frame 7, .* at frame 500"):
            read(hs.open(header))
    (tmp_path / "scan500.mib").unlink()
    with pytest.raises(hs.CorruptError, match=r"scan501\.mib: it starts with frame 501, .* ends with frame 499"):
        hs.open(header)


def test_an_aborted_merlin_scan_ends_in_blanks(tmp_path):
    header = write_mib(tmp_path, SCAN, per_file=4)
    (tmp_path / "scan3.mib").unlink()
    with pytest.warns(hs.DataWarning, match="4 of the 12 positions"):
        assert_holds(header, np.concatenate([SCAN[:2], 0 * SCAN[2:]]))


def test_empad_opens_from_either_file_in_a_moved_folder(tmp_path):
    xml = write_empad(tmp_path, EMPAD, acquire=(3, 2))
    (tmp_path / "other.xml").write_text("<notes>")
    for source in (xml, tmp_path / "scan_x3_y2.raw", tmp_path, tmp_path / "*", tmp_path / "*.raw"):
        assert_holds(source, EMPAD)
    xml.write_bytes(b"\xef\xbb\xbf" + xml.read_bytes().replace(b"/home/empad/old/scan", b"D:\\old\\SCAN") + b"\r\n")
    assert_holds(xml, EMPAD)
    xml.unlink()
    assert_holds(tmp_path / "scan_x3_y2.raw", EMPAD)


def test_empad_takes_only_a_shape_that_fits(tmp_path):
    assert_holds(write_empad(tmp_path, EMPAD[0]), EMPAD[0])
    assert_holds(write_empad(tmp_path, EMPAD, acquire=(8, 8), search=(2, 3), raw_name="a.raw"), EMPAD)
    xml = write_empad(tmp_path, EMPAD, acquire=(8, 8), raw_name="a.raw")
    with pytest.raises(hs.CorruptError, match=r"a\.raw: it holds 6 frames, but .* \(8, 8\) or \(64, 64\)"):
        hs.open(xml)
    assert_holds(xml, EMPAD, nav_shape=(2, 3))
    (tmp_path / "a.raw").unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.raw, which is not beside it"):
        hs.open(xml)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_blo(tmp_path, dtype):
    scan = random_frames((2, 3, 5, 5), dtype)
    path = write_blo(tmp_path / "a.blo", scan)
    assert_holds(path, scan)
    os.truncate(path, path.stat().st_size - 6 - scan[0, 0].nbytes)
    scan[-1, -1] = 0
    with pytest.warns(hs.DataWarning, match="1 of the 6 positions"):
        assert_holds(path, scan)
    os.truncate(path, path.stat().st_size - 1)
    with pytest.raises(hs.CorruptError, match="cut short"):
        hs.open(path)


@pytest.mark.parametrize("version", [4, 5])
def test_seq(tmp_path, version):
    assert_holds(write_seq(tmp_path / "a.seq", STACK, version), STACK)
    write_mrc(tmp_path / "a.seq.dark.mrc", STACK[:1])
    with pytest.warns(hs.DataWarning, match=r"a\.seq\.dark\.mrc is not applied"):
        assert_holds(tmp_path, SCAN, nav_shape=(3, 4))
    for change, message in [
        ({"I568": 200}, "image format 200"),
        ({"I620": 1}, "compression 1"),
        ({"I580": 9}, "9 bytes"),
    ]:
        with pytest.raises(hs.Error, match=message):
            hs.open(write_seq(tmp_path / "a.seq", STACK, version, **change))


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<f4", ">f4", ">c8", "<u2", "<f2"])
def test_mrc(tmp_path, dtype, marked):
    frames = random_frames((3, 4, 5), dtype)
    assert_holds(write_mrc(tmp_path / "a.mrc", frames, extended=77, marked=marked), frames)


def test_mrc_bytes_are_unsigned_where_imod_says_so(tmp_path):
    frames = random_frames((3, 4, 5), "u1")
    assert_holds(write_mrc(tmp_path / "a.st", frames, i152=1146047817), frames)


def test_direct_electron_scans_take_their_shape_from_the_info_file(tmp_path):
    write_mrc(tmp_path / "run_movie.mrc", STACK)
    write_mrc(tmp_path / "run_final.mrc", STACK[:1])
    info = "Scan - Enable = Enable\r\nScan - Size X = 4\r\nScan - Size Y = 3\r\nScan - Type = {}\r\n"
    for kind, expected in [("Raster", SCAN), ("Serpentine", STACK)]:
        (tmp_path / "run_info.txt").write_text(info.format(kind))
        assert_holds(tmp_path, expected)


@pytest.mark.parametrize("version", [1, 2])
def test_tvips(tmp_path, version):
    first = write_tvips(tmp_path, STACK, [5, 4, 3], version)
    for source in (first, tmp_path / "stream_002.tvips", tmp_path, tmp_path / "*.tvips"):
        assert_holds(source, STACK)
    (tmp_path / "stream_001.tvips").unlink()
    with pytest.raises(hs.CorruptError, match=r"stream_001\.tvips is missing"):
        hs.open(first)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(), (0,), (7,), (3, 0), (3, 4), (0, 2, 2), (2, 3, 4), (2, 3, 4, 5, 2)])
@pytest.mark.parametrize("dtype", ["?", ">i4", "c16", "M8[s]", [("µ", "<u2"), ("b", "<f4", 2)]])
def test_npy(tmp_path, dtype, shape, order):
    values = np.asarray(np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype), order=order)
    np.save(tmp_path / "a.npy", values)
    assert_holds(tmp_path / "a.npy", values)


def test_npy_files_as_a_group(tmp_path):
    for name, parts in {"frames": STACK, "stacks": np.split(STACK, [1, 5]), "rows": SCAN[:, None]}.items():
        (tmp_path / name).mkdir()
        for number, part in enumerate(parts):
            np.save(tmp_path / name / f"part_{number}.npy", part)
        assert_holds(tmp_path / name, SCAN if name == "rows" else STACK)
        assert_holds(tmp_path / name / "*.npy", SCAN, nav_shape=(3, 4))
        assert_holds(tmp_path / name / "part_1.npy", parts[1])
    np.save(tmp_path / "frames" / "part_5.npy", STACK[0].astype("i2"))
    with pytest.raises(ValueError, match=r"part_5\.npy: it holds int16 frames"):
        hs.open(tmp_path / "frames")


def test_scans_on_a_server(tmp_path):
    for name in ("one", "many", "empad"):
        (tmp_path / "bucket" / name).mkdir(parents=True)
    write_mib(tmp_path / "bucket" / "one", SCAN)
    write_mib(tmp_path / "bucket" / "many", SCAN, raw=True, per_file=5)
    write_empad(tmp_path / "bucket" / "empad", EMPAD)
    with serve(tmp_path, latency_ms=0) as store:
        for key in ("one/scan.hdr", "one/scan.mib", "many/scan.hdr", "many/scan2.mib", "empad/acquisition.xml"):
            for url in (store.s3(f"bucket/{key}"), store.http(f"bucket/{key}")):
                assert_holds(url, EMPAD if "empad" in key else SCAN, storage_options=store.storage_options)
        for key in ("many", "many/", "many/*.mib"):
            assert_holds(store.s3(f"bucket/{key}"), SCAN, storage_options=store.storage_options)


def test_damaged_headers_give_values_or_a_named_error(tmp_path):
    warnings.simplefilter("ignore", hs.DataWarning)
    np.save(tmp_path / "a.npy", STACK)
    write_mib(tmp_path, SCAN, raw=True)
    paths = [tmp_path / "a.npy", tmp_path / "scan.mib", write_tvips(tmp_path, STACK, [12])]
    paths += [write_seq(tmp_path / "a.seq", STACK), write_mrc(tmp_path / "a.mrc", STACK)]
    paths += [write_blo(tmp_path / "a.blo", SCAN[..., :6].copy())]
    rng, messages = np.random.default_rng(0), []
    for path in paths:
        whole = path.read_bytes()
        for _ in range(200):
            data = bytearray(whole[: rng.choice([len(whole), len(whole), rng.integers(1100)])])
            for at in rng.integers(64, size=2) + rng.choice([0, 0, 64, 548]):
                data[at : at + 1] = bytes([rng.choice([0, 48, 57, 128, 255])])
            path.write_bytes(data)
            try:
                array = hs.open(path)
                assert array.nbytes > 10**7 or array[...].shape == array.shape
            except hs.Error as error:
                messages.append((path.name, str(error)))
    assert len(messages) > 300
    assert [text for name, text in messages if name not in text or "internal error" in text] == []
