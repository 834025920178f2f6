"""We read what LiberTEM and rosettasciio read."""

import importlib

import numpy as np
import pytest
from detector_files import random_frames, write_blo, write_empad, write_mib, write_mrc, write_seq, write_tvips
from libertem.io.dataset.base import BufferedBackend
from libertem.udf.raw import PickUDF
from numpy.testing import assert_array_equal

import hyperslab as hs


@pytest.fixture
def libertem(context):
    def read(kind, path, **options):
        dataset = context.load(kind, path=str(path), io_backend=BufferedBackend(), **options)
        picked = context.run_udf(dataset, PickUDF(), roi=np.ones(tuple(dataset.shape.nav), bool))
        return picked["intensity"].raw_data.reshape(tuple(dataset.shape))

    return read


def rosettasciio(kind, path):
    return np.asarray(importlib.import_module(f"rsciio.{kind}").file_reader(str(path))[0]["data"])


def test_the_corpus(corpus, libertem):
    folder = corpus / "frames"
    readers = {
        ".map": lambda path: rosettasciio("mrc", path),
        ".mib": lambda path: libertem("mib", path, nav_shape=(1,)),
        ".seq": lambda path: libertem("seq", path, nav_shape=(6,)),
        ".npy": np.load,
    }
    paths = [path for path in folder.iterdir() if path.suffix != ".tsv"]
    assert len(paths) >= 5
    for path in paths:
        assert_array_equal(hs.open(path), readers[path.suffix](path), err_msg=path.name)
    # The maker's display, and so this sample, is upside down.
    assert_array_equal(hs.open(folder / "merlin_quad_frame.mib")[0, ::-1], np.load(folder / "merlin_expected_data.npy"))


@pytest.mark.parametrize(
    ("depth", "side", "raw"), [(12, 256, False), (1, 256, True), (6, 512, True), (12, 512, True), (1, 512, True)]
)
def test_merlin(libertem, tmp_path, depth, side, raw):
    header = write_mib(tmp_path, random_frames((2, 3, side, side), "u2", high=2**depth), depth, raw, per_file=4)
    assert_array_equal(hs.open(header), libertem("mib", header))


@pytest.mark.filterwarnings("ignore::hyperslab.DataWarning")
@pytest.mark.parametrize("offset", [-2, 3])
def test_sync_offset(libertem, tmp_path, offset):
    path = write_seq(tmp_path / "a.seq", random_frames((12, 8, 16), "u2"))
    options = {"nav_shape": (2, 5), "sync_offset": offset}
    assert_array_equal(hs.open(path, **options), libertem("seq", path, **options))


def test_empad_and_blo(libertem, tmp_path):
    xml = write_empad(tmp_path, random_frames((2, 3, 128, 128), "f4"))
    assert_array_equal(hs.open(xml), libertem("empad", xml))
    for dtype in ("u1", "u2"):
        path = write_blo(tmp_path / f"{dtype}.blo", random_frames((2, 3, 8, 8), dtype))
        assert_array_equal(hs.open(path), libertem("blo", path))


def test_mrc_and_tvips(tmp_path):
    frames = random_frames((6, 8, 10), "u2")
    for kind, path in {
        "mrc": write_mrc(tmp_path / "a.mrc", frames, 80),
        "tvips": write_tvips(tmp_path, frames, [4, 2]),
    }.items():
        assert_array_equal(hs.open(path), rosettasciio(kind, path))
