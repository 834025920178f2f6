"""Names in files lead nowhere outside their store, and stay text wherever they are shown."""

import csv
import json
import zipfile

import h5py
import numpy as np
import pytest
import zarr
from detector_files import write_empad
from plain_stores import write_store

import hyperslab as hs

# Sets a terminal's title, clears its screen with a control of eight bits, and turns the rest of the line round.
HOSTILE = "a\x1b]0;title\x07\x9b2J\r\u202eb"


def assert_is_text(shown):
    assert "title" in shown
    assert all(line.isprintable() for line in shown.split("\n")), ascii(shown)


@pytest.fixture
def hostile(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file[f"{HOSTILE}/{HOSTILE}"] = np.zeros(2, [(HOSTILE, "u1")])
        file.attrs[HOSTILE] = file[HOSTILE].attrs[HOSTILE] = HOSTILE
        file[f"lost{HOSTILE}"] = h5py.ExternalLink(HOSTILE, HOSTILE)
    return tmp_path / "a.h5"


def test_the_command_shows_names_as_text(hostile, command):
    for arguments in [(), (HOSTILE,), (f"{HOSTILE}/{HOSTILE}",), ("--json",)]:
        done = command("info", hostile, *arguments)
        assert_is_text(done.stdout + done.stderr)
    assert json.loads(done.stdout)["attrs"] == {HOSTILE: HOSTILE}
    assert_is_text(command("verify", hostile, status=1).stderr)


def test_python_shows_names_as_text(hostile):
    file = hs.open(hostile)
    group, array = file[HOSTILE], file[HOSTILE][HOSTILE]
    for shown in (group, array, group.attrs):
        assert_is_text(repr(shown))
    for mistake in (lambda: array[5], lambda: group["absent"], lambda: group[0], lambda: group.attrs["absent"]):
        with pytest.raises(hs.Error) as caught:
            mistake()
        assert_is_text(str(caught.value))
    with pytest.warns(hs.DataWarning) as warned:
        list(file.walk())
    assert_is_text(str(warned[0].message))


def test_a_notebook_typesets_no_name(hostile):
    for node in (hs.open(hostile), hs.open(hostile)[HOSTILE][HOSTILE]):
        assert node._repr_html_().startswith("<div class='tex2jax_ignore mathjax_ignore'>")


def test_no_cell_of_a_csv_file_is_a_formula(tmp_path, command):
    kinds = [("=name", "S4"), ("+text", h5py.string_dtype()), ("@char", "S1"), ("-list", h5py.vlen_dtype("i1"))]
    kinds += [("\tenum", h5py.enum_dtype({"=1+1": 0}, "u1"))]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["rows"] = np.array([(b"=1+1", "\n@A1", b"=", np.int8([-1, 2]), 0)], kinds)
    command("read", tmp_path / "a.h5", "rows", "-o", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert len(cells) == 10
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize("name", ["../secret.raw", "..\\secret.raw", "{}/secret.raw", ".."])
def test_an_empad_description_names_only_a_file_beside_it(tmp_path, name):
    (tmp_path / "in").mkdir()
    description = write_empad(tmp_path / "in", np.ones((1, 1, 128, 128)), raw_name="secret.raw")
    (tmp_path / "in/secret.raw").rename(tmp_path / "secret.raw")
    description.write_text(description.read_text().replace("/home/empad/old/secret.raw", name.format(tmp_path)))
    with pytest.raises((hs.NotFoundError, hs.AccessError)):
        hs.open(description)


@pytest.mark.parametrize("name", ["../secret", "a/../../secret", "{}/secret"])
def test_consolidated_metadata_names_only_what_is_in_the_store(tmp_path, name):
    zarr.create_array(tmp_path / "secret", data=np.int8([42]), zarr_format=2, compressors=None)
    name, group = name.format(tmp_path), {"zarr_format": 2}
    listed = {".zgroup": group, f"{name}/.zarray": json.loads((tmp_path / "secret/.zarray").read_text())}
    listed |= {f"{above}/.zgroup": group for above in ("..", "a", "a/..", "a/../..")}
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "in/.zgroup").write_text(json.dumps(group))
    (tmp_path / "in/.zmetadata").write_text(json.dumps({"zarr_consolidated_format": 1, "metadata": listed}))
    with pytest.raises(hs.Error):
        hs.open(tmp_path / "in")[name][:]


def test_the_folders_in_a_zip_archive_do_not_decide_where_a_copy_goes(tmp_path):
    store, rows = write_store(tmp_path / "source", "1", [5])
    with zipfile.ZipFile(tmp_path / "1.zip", "w") as archive:
        for file in store.iterdir():
            archive.writestr(f"../../{store.name}/{file.name}", file.read_bytes())
    (tmp_path / "a/b/c").mkdir(parents=True)
    hs.rechunk(tmp_path / "1.zip", tmp_path / "a/b/c")
    assert list((tmp_path / "a").rglob(store.name)) == [tmp_path / "a/b/c" / store.name]
    np.testing.assert_array_equal(hs.open(tmp_path / "a/b/c" / store.name)[:], rows)


def test_a_virtual_source_whose_name_is_not_utf8_does_not_pass_for_absent(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        plist, space = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5s.create_simple((3,))
        plist.set_virtual(space, b"caf\xe9.h5", b"data", space)
        h5py.h5d.create(file.id, b"virtual", h5py.h5t.STD_I32LE, space, plist)
    with pytest.raises(hs.UnsupportedError, match="not UTF-8"):
        hs.open(tmp_path / "a.h5")["virtual"][:]
