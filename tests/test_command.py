"""`hyperslab info`, `read` and `demo`."""

import csv
import json

import h5py
import numpy as np
import pytest

GRID = np.arange(24, dtype=">i2").reshape(2, 3, 4)
RECORDS = np.array(
    [(1, [0.5, 2.0], b"=1+1"), (-2, [1e-7, 3e30], b'a,"b"')], [("n", "i8"), ("xy", "f4", 2), ("s", "S5")]
)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("command") / "source.h5"
    with h5py.File(path, "w") as file:
        file.attrs["title"] = "red \x1b[31m"
        file.create_dataset("inner/grid", data=GRID, chunks=(1, 3, 2)).attrs["range"] = [0.1, np.nan]
        file["records"] = RECORDS
        file["words"] = ["@cmd", " -x", "plain", "two\nlines", ""]
        file["packed"] = np.int16([10, -1, 30])
        file["packed"].attrs.update({"_FillValue": np.int16(-1), "scale_factor": 0.5, "add_offset": 1.0})
    return path


def rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_info_lists_the_tree_and_keeps_names_as_text(command, source):
    listing = command("info", source).stdout
    assert "(2, 3, 4)  int16  chunks (1, 3, 2)" in listing
    assert "title = red \\u001b[31m" in listing


def test_info_as_json(command, source):
    document = json.loads(command("info", source, "--json").stdout, parse_constant=pytest.fail)
    assert document["attrs"] == {"title": "red \x1b[31m"}
    grid = next(member for member in document["members"] if member["path"] == "/inner/grid")
    assert (grid["shape"], grid["dtype"], grid["attrs"]) == ([2, 3, 4], "int16", {"range": [0.1, "nan"]})


@pytest.mark.parametrize("text", ["", "1", "-1,::2", "..., -1", ":, [2, 0]", "0,0,0", "None,1:,-2:"])
def test_read_to_npy(command, source, tmp_path, text):
    command("read", source, "inner/grid", "--slice", text, "-o", tmp_path / "out.npy")
    expected = eval(f"GRID[{text or '...'}]")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected.astype("i2"), strict=True)


def test_records_to_npy_and_csv(command, source, tmp_path):
    command("read", source, "records", "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), RECORDS, strict=True)
    command("read", source, "records", "-o", tmp_path / "out.csv")
    expected = [["n", "xy[0]", "xy[1]", "s"], ["1", "0.5", "2.0", "'=1+1"], ["-2", "1e-7", "3e30", 'a,"b"']]
    assert rows(tmp_path / "out.csv") == expected


def test_text_in_csv_cannot_become_a_formula(command, source, tmp_path):
    command("read", source, "words", "-o", tmp_path / "out.csv")
    assert rows(tmp_path / "out.csv") == [["'@cmd"], ["' -x"], ["plain"], ["two\nlines"], [""]]


def test_csv_holds_physical_values_and_npy_stored_ones(command, source, tmp_path):
    command("read", source, "packed", "-o", tmp_path / "out.csv")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out.csv"), [6, np.nan, 16])
    command("read", source, "packed", "--raw", "-o", tmp_path / "out.csv")
    command("read", source, "packed", "-o", tmp_path / "out.npy")
    assert np.loadtxt(tmp_path / "out.csv").tolist() == np.load(tmp_path / "out.npy").tolist() == [10, -1, 30]


def test_a_failure_leaves_the_old_output_as_it_was(command, source, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    assert (
        "at most two dimensions" in command("read", source, "inner/grid", "-o", tmp_path / "out.csv", status=1).stderr
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


def test_the_output_cannot_replace_the_source(command, source, tmp_path):
    (tmp_path / "link.npy").symlink_to(source)
    assert "would replace" in command("read", source, "packed", "-o", tmp_path / "link.npy", status=1).stderr
    refusal = command("read", source.as_uri(), "packed", "-o", tmp_path / "link.npy", status=1)
    assert "would replace" in refusal.stderr


def test_the_output_cannot_replace_data_that_the_source_refers_to(command, tmp_path):
    np.save(tmp_path / "data.npy", np.arange(10, dtype="u1"))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (10,), "u1", external=[("data.npy", 128, 10)])
    assert "would replace" in command("read", tmp_path / "a.h5", "a", "-o", tmp_path / "data.npy", status=1).stderr


def test_a_csv_of_billions_of_columns_is_refused(command, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (0, 2**33), "u1")
    assert "columns" in command("read", tmp_path / "a.h5", "a", "-o", tmp_path / "a.csv", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["pakced", "-o", "x.npy"], 1, 'did you mean "packed"'),
        (["packed", "--slice", "7", "-o", "x.npy"], 1, "out of bounds"),
        (["packed", "--slice", "a:b", "-o", "x.npy"], 2, "no index"),
        (["packed", "-o", "x.txt"], 2, "must end in"),
        (["packed", "--slise", "1", "-o", "x.npy"], 2, "--slice"),
    ],
)
def test_failures_and_wrong_usage(command, source, tmp_path, arguments, status, message):
    assert (
        message
        in command("read", source, *[tmp_path / a if a[:2] == "x." else a for a in arguments], status=status).stderr
    )


def test_quiet_and_stats(command, source, tmp_path):
    done = command("read", source, "packed", "-o", tmp_path / "out.npy", "--quiet", "--stats", "--threads", "1")
    assert done.stdout == ""
    assert "bytes fetched" in done.stderr


def test_the_demo_gives_right_results_and_can_be_repeated(command, tmp_path):
    folder = tmp_path / "a tour"
    assert command("demo", folder, "--quiet").stdout == ""
    assert "$ hyperslab rechunk" in command("demo", folder).stdout
    with h5py.File(folder / "samples/granule.h5") as file:
        np.testing.assert_array_equal(np.load(folder / "results/heights.npy"), file["gt1l/heights/h_ph"][100:1100:2])
    records = np.concatenate([np.fromfile(path, "V13,(24,24)u1") for path in sorted(folder.glob("samples/scan/*"))])
    np.testing.assert_array_equal(np.load(folder / "results/pattern.npy"), records["f1"].sum(axis=0))
    assert (folder / "results/bright_field.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_leaves_folders_of_others_alone(command, tmp_path):
    (tmp_path / "results").mkdir()
    assert "not the demo's own" in command("demo", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["results"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completions(command, shell):
    assert "target-size" in command("completions", shell).stdout


@pytest.mark.parametrize("name", ["demo", "info", "read", "reduce", "rechunk", "verify", "completions"])
def test_help_has_examples(command, name):
    assert f"  hyperslab {name} " in command(name, "--help").stdout.partition("Example")[2]
