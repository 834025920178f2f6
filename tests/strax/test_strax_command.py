"""`hyperslab rechunk` on one store and on many, and with the flags of strax's `rechunker`."""

import csv
import shutil

import pytest
from strax_oracle import all_bytes, assert_rechunked, metadata, snapshot

import hyperslab as hs


def counts(store):
    return [chunk["n"] for chunk in metadata(store)["chunks"]]


@pytest.fixture
def three(store):
    """Three stores, among other things that a data folder holds."""
    (store.parent / "012882-metadata.json").write_text("{}")
    (store.parent / "my-old-plots").mkdir()
    return [store, *(shutil.copytree(store, store.with_name(store.name.replace("012882", run))) for run in "12")]


def test_being_quiet_changes_nothing_else(store, tmp_path, command):
    loud = command("rechunk", store, tmp_path / "loud", "--target-size", "100")
    quiet = command("rechunk", store, tmp_path / "quiet", "--target-size", "100", "--quiet")
    assert "60 rows, chunks 3 -> 60" in loud.stdout
    assert "60 of 60 chunks stay whole" in loud.stderr
    assert quiet.stdout == ""
    assert snapshot(tmp_path / "loud") == snapshot(tmp_path / "quiet")
    assert_rechunked(store, tmp_path / "quiet" / store.name)


def test_a_dry_run_prints_the_plan(store, tmp_path, command):
    before = snapshot(tmp_path)
    lines = command("rechunk", store, "--in-place", "--target-size", "10kB", "--dry-run").stdout.splitlines()
    assert [line.split()[3] for line in lines[:3]] == ["rows", "42", "18"]
    assert lines[3].startswith("would write")
    assert snapshot(tmp_path) == before


def test_many_stores(three, tmp_path, command):
    data = three[0].parent
    for name, sources in {"folder": [data], "pattern": [tmp_path / "d*" / "*-peaks-*"], "list": three}.items():
        table = command("rechunk", *sources, tmp_path / name, "--target-size", "1MB").stdout.splitlines()
        assert [(line.split()[0], line.split()[-1]) for line in table[1:]] == [(store.name, "done") for store in three]
        assert [counts(tmp_path / name / store.name) for store in three] == [[60]] * 3
    assert "inside another store" in command("rechunk", *three, status=1).stderr
    assert "no strax store matches" in command("rechunk", data / "9*", tmp_path / "none", status=1).stderr
    assert "same name" in command("rechunk", data, tmp_path / "list", tmp_path / "none", status=1).stderr


def test_one_bad_store_does_not_stop_the_others(three, command):
    next(three[1].glob("*-000001")).unlink()
    done = command("rechunk", three[0].parent, "--in-place", "--target-size", "1MB", status=1)
    assert [line.split()[-1] for line in done.stdout.splitlines()[1:]] == ["done", "failed", "done"]
    assert "chunk 1 is missing" in done.stderr
    with pytest.raises(FileNotFoundError, match="1 of 3 stores failed"):
        hs.rechunk(three, in_place=True, target_size="10kB")
    assert [counts(store) for store in three] == [[42, 18], [20, 20, 20], [42, 18]]


def test_the_flags_of_strax_s_rechunker(store, tmp_path, command):
    log = tmp_path / "stats.csv"
    log.write_text("backend_key,dest_mb\nearlier,5\n")
    flags = ["--source", store, "--compressor", "lz4", "--parallel", "process", "--max_workers", 2, "--profile_memory"]
    done = command("rechunk", *flags, "--dest", tmp_path / "a", "--target_size_mb", 1, "--write_stats_to", log)
    command("rechunk", *flags, "--destination", tmp_path / "b", "--rechunk", "False", "--target-size-mb", 1)
    command("rechunk", *flags, "--dest", "=c", "--rechunk", "True", "--write-stats-to", log, cwd=tmp_path)
    stores = [tmp_path / name / store.name for name in ("a", "b", "=c")]
    assert [counts(written) for written in stores] == [[60], [20, 20, 20], [60]]
    assert all(all_bytes(written) == all_bytes(store) for written in stores)
    assert (metadata(stores[2])["compressor"], metadata(stores[2])["chunk_target_size_mb"]) == ("lz4", 200)
    assert "peak memory" in done.stdout
    earlier, first, second = csv.DictReader(log.read_text().splitlines())
    assert (earlier["backend_key"], first["dest_compressor"], second["dest_directory"][:3]) == ("earlier", "lz4", "'=c")


def test_wrong_usage_changes_nothing(store, tmp_path, out, command):
    dated = shutil.copytree(store.parent, tmp_path / "2024-01-15")
    before = snapshot(tmp_path)
    for arguments in (
        [store],
        ["--source", store, "--target_size_mb", 1],
        [store, out, "--in-place"],
        [store, store.parent, "--in-place"],
        [store, dated, "--in-place"],
        [store, out, "--target-size", "20 parsecs"],
        [store, out, "--target-size", "0"],
        [store, out, "--write-stats-to", next(store.iterdir())],
    ):
        command("rechunk", *arguments, status=2)
    for keywords in (
        {},
        {"dest": out, "in_place": True},
        {"dest": out, "compressor": "gzip"},
        {"dest": out, "target_size": -5},
        {"dest": out, "min_gap": -1},
        {"dest": ""},
    ):
        with pytest.raises(hs.Error):
            hs.rechunk(store, **keywords)
    with pytest.raises(FileNotFoundError):
        hs.rechunk(out / "absent" / store.name, in_place=True)
    assert snapshot(tmp_path) == before
