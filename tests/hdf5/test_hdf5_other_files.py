"""Links, external storage and virtual sources, and the folder that they must keep to."""

import shutil

import h5py
import numpy as np
import pytest
import slow_store
from hdf5.checks import assert_file_reads_like_h5py, assert_reads_like

import hyperslab as hs

UNLIMITED = h5py.h5s.UNLIMITED
WAYS = ["link", "storage", "virtual"]


def write(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        return file.create_dataset("data", data=values, **options).id.get_offset()


def refer(path, name, offset):
    """Writes a file that reaches the three numbers in the file `name` in each way."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["link"] = h5py.ExternalLink(name, "/data")
        file.create_dataset("storage", (3,), "i8", external=[(name, offset, 24)])
        layout = h5py.VirtualLayout((3,), "i8")
        layout[:] = h5py.VirtualSource(name, "data", (3,))
        file.create_virtual_dataset("virtual", layout)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "name", ["../out/other.h5", "sub/../../out/other.h5", "{}/out/other.h5", "alias.h5", "door/other.h5"]
)
def test_leaving_the_folder_must_be_allowed(tmp_path, name, way):
    path, offset = tmp_path / "in/a.h5", write(tmp_path / "out/other.h5", [1, 2, 3])
    refer(path, name.format(tmp_path), offset)
    write(tmp_path / "in/other.h5", [7, 8, 9])
    (tmp_path / "in/sub").mkdir()
    (tmp_path / "in/alias.h5").symlink_to(tmp_path / "out/other.h5")
    (tmp_path / "in/door").symlink_to(tmp_path / "out")
    with pytest.raises(PermissionError, match=r"allow_outside=True.*--allow-outside"):
        hs.open(path)[way][:]
    assert hs.open(path, allow_outside=True)[way][:].tolist() == [1, 2, 3]


def test_the_command_has_the_same_rule(tmp_path, command):
    refer(tmp_path / "in/a.h5", "../other.h5", write(tmp_path / "other.h5", [1, 2, 3]))
    arguments = "read", tmp_path / "in/a.h5", "virtual", "-o", tmp_path / "out.npy"
    assert "--allow-outside" in command(*arguments, status=1).stderr
    command(*arguments, "--allow-outside")
    assert np.load(tmp_path / "out.npy").tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["other.h5", "sub/../other.h5", "{}/old/other.h5"])
def test_files_that_were_moved_together_stay_whole(tmp_path, name):
    refer(tmp_path / "old/a.h5", name.format(tmp_path), write(tmp_path / "old/other.h5", [1, 2, 3]))
    (tmp_path / "old/sub").mkdir()
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert [hs.open(tmp_path / "new/a.h5")[way][:].tolist() for way in WAYS] == [[1, 2, 3]] * 3


def test_a_prefix_is_a_folder(tmp_path):
    offset = write(tmp_path / "bucket/in/sub/other.h5", [1, 2, 3])
    write(tmp_path / "bucket/other.h5", [4, 5, 6])
    refer(tmp_path / "bucket/in/near.h5", "sub/other.h5", offset)
    refer(tmp_path / "bucket/in/far.h5", "../other.h5", offset)
    refer(tmp_path / "bucket/in/local.h5", str(tmp_path / "bucket/other.h5"), offset)
    with slow_store.serve(tmp_path) as store:

        def read(name, way, **options):
            return hs.open(store.s3(f"bucket/in/{name}"), storage_options=store.storage_options, **options)[way][
                :
            ].tolist()

        for way in WAYS:
            assert read("near.h5", way) == [1, 2, 3]
            assert read("far.h5", way, allow_outside=True) == [4, 5, 6]
            with pytest.raises(PermissionError, match="allow_outside"):
                read("far.h5", way)
        with pytest.raises(FileNotFoundError):
            read("local.h5", "link", allow_outside=True)


def test_links_that_dangle_or_go_round(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/data"] = [1]
        file["g/up"], file["g/relative"], file["g/absolute"] = (
            file["/"],
            h5py.SoftLink("./data"),
            h5py.SoftLink("/g/relative"),
        )
        file["dangling"], file["circle"] = h5py.SoftLink("/nothing"), h5py.SoftLink("circle")
        file["self"], file["lost"] = h5py.ExternalLink("a.h5", "/"), h5py.ExternalLink("lost.h5", "/")
    ours = hs.open(tmp_path / "a.h5")
    assert ours["self/g/up/g/absolute"][0] == 1
    assert "dangling" not in ours
    with pytest.raises(hs.UnsupportedError, match="circle"):
        ours["circle"]
    with pytest.raises(FileNotFoundError, match=r"lost\.h5"):
        ours["lost"]
    with pytest.warns(hs.DataWarning):
        assert [path for path, _ in ours.walk()] == ["/g", "/g/absolute", "/g/data", "/g/relative", "/g/up", "/self"]


def test_external_storage_may_split_elements_and_end_early(tmp_path):
    values = np.arange(1, 61, dtype=">i4").reshape(3, 4, 5)
    stored = values.tobytes()
    (tmp_path / "1.raw").write_bytes(b"skip" + stored[:101] + stored[102:150])
    (tmp_path / "2.raw").write_bytes(stored[101:102] + stored[150:230])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        segments = [("1.raw", 4, 101), ("2.raw", 0, 1), ("1.raw", 105, 48), ("2.raw", 1, h5py.h5f.UNLIMITED)]
        file.create_dataset("a", values.shape, values.dtype, external=segments)
    strict = hs.open(tmp_path / "a.h5")["a"]
    assert strict[:, :, :2].tolist() == values[:, :, :2].tolist()
    with pytest.raises(hs.CorruptError, match=r"ends before.*allow_incomplete"):
        strict[2, 3, 2]
    values.flat[57:] = 0
    ours = hs.open(tmp_path / "a.h5", allow_incomplete=True)["a"]
    assert_reads_like(ours, values, np.random.default_rng(0), selections=50)


def write_unlimited(path, mappings):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_fill_value(np.array(-1))
    for name, slab, source_slab in mappings:
        target, source = (h5py.h5s.create_simple((2, 3), (UNLIMITED, 3)) for _ in range(2))
        target.select_hyperslab(*slab)
        source.select_hyperslab(*source_slab)
        plist.set_virtual(target, name, b"data", source)
    with h5py.File(path, "w") as file:
        h5py.h5d.create(file.id, b"a", h5py.h5t.STD_I64LE, h5py.h5s.create_simple((2, 3), (UNLIMITED, 3)), dcpl=plist)


def test_interleaved_sources_that_grow(tmp_path):
    for number, frames in enumerate([5, 2]):
        write(tmp_path / f"{number}.h5", np.arange(frames * 3).reshape(-1, 3) + 100 * number, maxshape=(None, 3))
    everything = (0, 0), (1, 1), (1, 1), (UNLIMITED, 3)
    write_unlimited(
        tmp_path / "a.h5", [(b"%d.h5" % n, ((2 * n, 0), (UNLIMITED, 1), (6, 1), (2, 3)), everything) for n in range(3)]
    )
    strict = hs.open(tmp_path / "a.h5")["a"]
    assert (strict.shape, strict[[0, 1, 2, 3, 6, 7, 12], 0].tolist()) == ((13, 3), [0, 3, 100, 103, 6, 9, 12])
    for row, name in {4: "2.h5", 8: "1.h5"}.items():
        with pytest.raises(FileNotFoundError, match=f"{name}.*allow_incomplete"):
            strict[row]
    assert_file_reads_like_h5py(tmp_path / "a.h5", allow_incomplete=True)


def test_numbered_sources_end_at_the_first_gap(tmp_path):
    for number in [0, 1, 2, 4]:
        write(tmp_path / f"%-{number}.h5", np.full((2, 3), number))
    write_unlimited(tmp_path / "a.h5", [(b"%%-%b.h5", ((1, 0), (UNLIMITED, 1), (3, 1), (2, 3)), ((0, 0), (2, 3)))])
    with pytest.raises(FileNotFoundError, match=r"%-3\.h5.*allow_incomplete"):
        hs.open(tmp_path / "a.h5")["a"][:]
    assert_file_reads_like_h5py(tmp_path / "a.h5", allow_incomplete=True)
    (tmp_path / "%-4.h5").unlink()
    assert hs.open(tmp_path / "a.h5")["a"][:, 0].tolist() == [-1, 0, 0, -1, 1, 1, -1, 2, 2]


@pytest.mark.parametrize(("name", "count"), [(b"%b.h5", 2), (b"0.h5", UNLIMITED)])
def test_a_dataset_without_any_of_its_sources_does_not_pass_for_empty(tmp_path, name, count):
    write_unlimited(tmp_path / "a.h5", [(name, ((0, 0), (UNLIMITED, 1), (2, 1), (2, 3)), ((0, 0), (count, 3)))])
    with pytest.raises(FileNotFoundError, match=r"0\.h5:data does not exist"):
        hs.open(tmp_path / "a.h5")["a"].sum()
    ours = hs.open(tmp_path / "a.h5")["a"]
    assert "unreadable" in repr(ours)
    assert "a.h5" in ours._repr_html_()
    assert hs.open(tmp_path / "a.h5", allow_incomplete=True)["a"][:].shape == (0, 3)


def test_sources_that_cannot_be_looked_for_do_not_read_as_missing(tmp_path):
    write(tmp_path / "0.h5", np.ones((2, 3), "i8"))
    (tmp_path / "in").mkdir()
    for path, name in {"in/a.h5": b"../%b.h5", "a.h5": b"%b.h5"}.items():
        write_unlimited(tmp_path / path, [(name, ((0, 0), (UNLIMITED, 1), (2, 1), (2, 3)), ((0, 0), (2, 3)))])
    with pytest.raises(PermissionError, match="allow_outside"):
        hs.open(tmp_path / "in/a.h5")["a"][:0]
    with (tmp_path / "a.h5").open("rb") as file, pytest.raises(hs.UnsupportedError, match="path or URL"):
        hs.open(file)["a"][:]


def test_virtual_conversion_clamps_as_libhdf5_does(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["floats"], file["integers"] = [-1e30, -200.7, -1.5, 2.9, 300, 1e30], [-(2**62), -200, -1, 2, 300, 2**62]
        for dtype in ["i1", "u1", "i4", "f4"]:
            layout = h5py.VirtualLayout((2, 6), dtype)
            layout[0], layout[1] = h5py.VirtualSource(file["floats"]), h5py.VirtualSource(file["integers"])
            file.create_virtual_dataset(dtype, layout)
    assert_file_reads_like_h5py(tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("source", "dtype"),
    [("c8", "c16"), (">c16", "c8"), ("?", "i4"), (h5py.enum_dtype({"a": 0, "b": 1, "c": 300}, ">i2"), "u1")],
)
def test_virtual_conversion_of_other_numbers(tmp_path, source, dtype):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        values = np.array([0, 1, 300]) * (1 - 0.1j if np.dtype(source).kind == "c" else 1)
        layout = h5py.VirtualLayout((3,), dtype)
        layout[:] = h5py.VirtualSource(file.create_dataset("data", data=values.astype(source), dtype=source))
        file.create_virtual_dataset("virtual", layout)
    assert_file_reads_like_h5py(tmp_path / "a.h5")


def test_a_virtual_dataset_that_is_its_own_source(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        layout = h5py.VirtualLayout((3,), "i4")
        layout[:] = h5py.VirtualSource(".", "a", (3,))
        file.create_virtual_dataset("a", layout)
    with pytest.raises(hs.UnsupportedError, match="circle"):
        hs.open(tmp_path / "a.h5")["a"][:]


@pytest.mark.parametrize("rows", [1, 3, 8])
def test_a_source_that_has_grown_or_was_cut_short(tmp_path, rows):
    values = np.arange(rows * 4).reshape(rows, 4)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        layout = h5py.VirtualLayout((2, 5, 4), "i8")
        layout[0], layout[1] = (h5py.VirtualSource(".", name, (5, 4)) for name in ("resized", "wider"))
        file["resized"], file["wider"] = values, np.ones((5, 8), "i8")
        file.create_virtual_dataset("virtual", layout)
    ours = hs.open(tmp_path / "a.h5")["virtual"]
    assert ours[0, :rows].tolist() == h5py.File(tmp_path / "a.h5")["virtual"][0, :rows].tolist() == values[:5].tolist()
    with pytest.raises(hs.CorruptError, match="as many elements"):
        ours[1]
    if rows < 5:
        with pytest.raises(hs.CorruptError, match="smaller than its mapping"):
            ours[0]
        padded = hs.open(tmp_path / "a.h5", allow_incomplete=True)["virtual"][0]
        assert padded.tolist() == np.pad(values, [(0, 5 - rows), (0, 0)]).tolist()
