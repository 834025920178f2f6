"""How groups and arrays show in a notebook."""

import h5py
import pytest

import hyperslab as hs


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("<script>/grid", (1000, 500), "f4", chunks=(10, 50)).attrs["<b>"] = "<img onerror=x>"
        file["<script>/back"] = file["/"]
        file["broken"] = h5py.SoftLink("/nowhere")
    return hs.open(tmp_path / "a.h5")


def test_an_array_shows_shape_chunks_and_size(file):
    page = file["<script>/grid"]._repr_html_()
    assert all(fact in page for fact in ("(1000, 500)", "(10, 50)", "float32", "2.0 MB", "&lt;img onerror=x&gt;"))
    assert "<script>" not in page


def test_a_group_shows_a_tree_that_ends_despite_cycles_and_broken_links(file):
    page = file._repr_html_()
    assert "<summary><b>&lt;script&gt;</b></summary>" in page
    assert "grid <code>(1000, 500) float32</code>" in page
    assert "<script>" not in page
