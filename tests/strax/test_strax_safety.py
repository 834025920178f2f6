"""Nothing is lost, whatever the destination, the state of the source, or the moment of failure."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import strax
from strax_oracle import all_bytes, chunk_rows, editing, metadata, save, snapshot, spaced

import hyperslab as hs


@pytest.mark.parametrize("overwrite", [False, True])
def test_no_destination_puts_the_source_at_risk(store, tmp_path, overwrite, monkeypatch):
    (tmp_path / "to_parent").symlink_to(store.parent)
    (tmp_path / "to_store").symlink_to(store)
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / store.name).symlink_to(store)
    monkeypatch.chdir(store)
    before = snapshot(tmp_path)
    parents = [store.parent, f"{store.parent}/", "..", tmp_path / "to_parent", tmp_path / "absent/../data"]
    itself = [store, f"{store}/", f"{store}/.", ".", tmp_path / "to_store", tmp_path / "links"]
    for dest in (*parents, *itself, store / "inside", "deep/inside", tmp_path / "to_store/inside"):
        for source in (store, tmp_path / "to_store"):
            with pytest.raises(hs.ArgumentError, match=r"source itself|inside the source"):
                hs.rechunk(source, dest, target_size=5000, overwrite=overwrite)
    assert snapshot(tmp_path) == before


def test_a_destination_that_holds_the_source_s_files(store, tmp_path):
    nested = shutil.copytree(store, store / "backup" / store.name)
    linked = tmp_path / "linked" / store.name
    linked.mkdir(parents=True)
    for file in store.glob("peaks-*"):
        (linked / file.name).symlink_to(file)
    for source in (nested, linked):
        with pytest.raises(hs.ArgumentError, match="holds the source"):
            hs.rechunk(source, store, overwrite=True)


def test_only_an_existing_store_is_refused(store, tmp_path, out):
    (out / store.name).mkdir(parents=True)
    (out / "neighbour").touch()
    written = hs.rechunk(store, out).dest
    with pytest.raises(FileExistsError, match="overwrite"):
        hs.rechunk(store, out, target_size="1MB")
    (written / "notes.txt").touch()
    hs.rechunk(store, out, target_size="1MB", overwrite=True)
    assert (len(os.listdir(written)), all_bytes(written)) == (3, all_bytes(store))
    assert hs.rechunk(store, tmp_path / "a/b/c").dest.is_dir()
    (tmp_path / "other" / store.name / "thesis").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="other things"):
        hs.rechunk(store, tmp_path / "other", overwrite=True)
    with pytest.raises(hs.Error, match="not a folder"):
        hs.rechunk(store, out / "neighbour")


def change_rows(change):
    def damage(store, about):
        rows = chunk_rows(store)[1]
        change(rows)
        chunk = about["chunks"][1]
        chunk["filesize"] = strax.save_file(str(store / chunk["filename"]), rows)

    return damage


def update(number, **changes):
    return lambda _, about: about["chunks"][number].update(changes)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _, about: about.pop("writing_ended"), "unfinished"),
        (lambda _, about: about.update(exception="Traceback\nValueError: boom\n"), "unfinished.*boom"),
        (lambda _, about: about["chunks"].pop(1), "hole in time between chunks 0 and 2"),
        (lambda _, about: about["chunks"].pop(), "hole in time"),
        (lambda _, about: about["chunks"].clear(), "no chunks"),
        (lambda _, about: about["chunks"].reverse(), "backwards"),
        (lambda store, about: (store / about["chunks"][2]["filename"]).unlink(), "chunk 2 is missing"),
        (lambda store, about: os.truncate(store / about["chunks"][2]["filename"], 99), "000002.*filesize"),
        (update(1, n=19), "nbytes"),
        (update(1, n=19, nbytes=None), "000001.*more than"),
        (update(1, n=21, nbytes=None), "000001.*are expected"),
        (update(2, last_endtime=2**62), "000002.*last_endtime"),
        (update(0, first_time=0), "000000.*first_time"),
        (change_rows(lambda rows: np.put(rows, [4, 5], rows[[5, 4]])), "000001: row 5.*not sorted"),
        (change_rows(lambda rows: np.put(rows["endtime"], 3, 2**62)), "000001: row 3.*outside its chunk"),
    ],
)
@pytest.mark.filterwarnings("ignore::hyperslab.DataWarning")
def test_a_damaged_source_is_refused_by_name(store, tmp_path, out, damage, cause):
    out.mkdir()
    with editing(store) as about:
        damage(store, about)
    before = snapshot(tmp_path)
    for how in ({"dest": out}, {"in_place": True}, {"in_place": True, "dry_run": True}):
        with pytest.raises(hs.Error, match=f"{store.name}.*{cause}"):
            hs.rechunk(store, target_size=2000, **how)
    assert snapshot(tmp_path) == before


def test_an_unfinished_store_shows_its_metadata_and_gives_no_rows(store, out):
    unfinished = store.rename(f"{store}_temp")
    with pytest.warns(hs.DataWarning, match="unfinished"):
        array = hs.open(unfinished)
    assert array.attrs["data_type"] == "peaks"
    for use in (lambda: array[:], lambda: array.between(0, 2**62), lambda: hs.rechunk(unfinished, out)):
        with pytest.raises(hs.CorruptError, match="unfinished"):
            use()


@pytest.mark.parametrize("compressor", ["zstd", "lz4", "bz2"])
def test_no_bit_flip_changes_the_rows_silently(tmp_path, out, compressor):
    rows = spaced(200)
    store = hs.rechunk(save(tmp_path / "data", rows), out, compressor=compressor).dest
    path, rng = store / metadata(store)["chunks"][0]["filename"], np.random.default_rng(0)
    content, refused = path.read_bytes(), 0
    readers = [
        lambda: hs.open(store)[:3],
        lambda: hs.open(store).between(0, rows["time"][3]),
        lambda: strax.dry_load_files(str(store), disable=True)[:3],
    ]
    for at in rng.integers(len(content), size=60):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :])
        for read in readers:
            try:
                found = read()
            except (ValueError, strax.DataCorrupted):
                refused += 1
            else:
                assert found.tobytes() == rows[:3].tobytes()
    assert refused > 160


def test_a_blosc_chunk_of_2_gib_is_refused_before_writing(store, out):
    with editing(store) as about:
        about["chunks"][0].update(n=10**7, nbytes=None)
    for target in (None, "5GB"):
        with pytest.raises(hs.ArgumentError, match="smaller than 2 GiB"):
            hs.rechunk(store, out, compressor="blosc", target_size=target)
    assert not out.exists()


@pytest.mark.skipif(os.name != "posix", reason="needs groups and modes")
def test_in_place_keeps_other_files_permissions_group_and_links(store, tmp_path):
    expected, group = all_bytes(store), 4321 if os.geteuid() == 0 else os.getgroups()[-1]
    for path in (store, *store.iterdir()):
        os.chown(path, -1, group)
        path.chmod(0o2750 if path.is_dir() else 0o640)
    (store / "logs").mkdir()
    (store / "logs" / "daq.log").write_text("kept")
    (store / ".pointer").symlink_to("logs/daq.log")
    (tmp_path / "latest").symlink_to(store)
    hs.rechunk(tmp_path / "latest", in_place=True, target_size="1MB")
    assert (all_bytes(store), (store / ".pointer").read_text()) == (expected, "kept")
    assert ((tmp_path / "latest").is_symlink(), (store / ".pointer").is_symlink()) == (True, True)
    access = [(path.stat().st_mode & 0o7777, path.stat().st_gid) for path in (store, *store.glob("peaks-*"))]
    assert access == [(0o2750, group), (0o640, group), (0o640, group)]
    assert os.listdir(store.parent) == [store.name]


def test_in_place_touches_nothing_that_the_metadata_does_not_name(store):
    backup = shutil.copytree(store, store / store.name)
    stray = store / metadata(store)["chunks"][0]["filename"].replace("000000", "000007")
    stray.write_text("mine")
    before = snapshot(backup)
    with pytest.raises(FileExistsError, match="000007: it is in the way"):
        hs.rechunk(store, in_place=True, target_size=500)
    assert len(hs.rechunk(store, in_place=True, target_size="1MB").chunks) == 1
    assert (stray.read_text(), snapshot(backup)) == ("mine", before)


def test_a_write_error_is_status_1_and_changes_nothing(records, tmp_path, out, command):
    resource = pytest.importorskip("resource")
    store = shutil.copytree(records, tmp_path / records.name)
    out.mkdir()
    before = snapshot(tmp_path)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    for where in (out, "--in-place"):
        done = command("rechunk", store, where, "--parallel", "thread", status=1, preexec_fn=limit_file_size)
        assert "000000: File too large" in done.stderr
    assert snapshot(tmp_path) == before


def start_in_place(store, target):
    line = [sys.executable, "-m", "hyperslab", "rechunk", store, "--in-place", "--target-size", target, "--quiet"]
    return subprocess.Popen(line, stderr=subprocess.PIPE, text=True)


def test_a_killed_run_loses_nothing_and_the_next_clears_up(records, tmp_path):
    store, expected = shutil.copytree(records, tmp_path / records.name), all_bytes(records)
    for files in (1, 3, 6):
        with start_in_place(store, "4MB") as process:
            stale = set(tmp_path.glob(".*/staged-*/*"))
            while process.poll() is None and len(staged_files(tmp_path) - stale) < files:
                time.sleep(0.001)
            process.kill()
        assert all_bytes(store) == expected
        assert [os.path.basename(path) for path in strax.DataDirectory(str(tmp_path))._subfolders()] == [store.name]
    hs.rechunk(store, in_place=True, target_size="4MB")
    assert (all_bytes(store), os.listdir(tmp_path)) == (expected, [store.name])


def staged_files(folder):
    try:
        return set(folder.glob(".*/staged-*/*"))
    except FileNotFoundError:
        return set()


def test_runs_at_the_same_time_cannot_damage_a_store(records, tmp_path):
    store = shutil.copytree(records, tmp_path / records.name)
    processes = [start_in_place(store, target) for target in ("4MB", "7MB", "30MB")]
    complaints = [process.communicate()[1] for process in processes]
    assert "" in complaints
    assert all("another run" in complaint for complaint in complaints if complaint)
    assert (all_bytes(store), os.listdir(tmp_path)) == (all_bytes(records), [store.name])
