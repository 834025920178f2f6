"""Runs the commands and the code of each page in docs/guides, and checks what they make."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from make_frames import Scan, write_mib
from make_granules import make_atl03, make_cube
from PIL import Image
from slow_store import serve

import hyperslab as hs

GUIDES = Path(__file__).resolve().parents[1] / "docs/guides"
pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the guides' commands need bash")


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a guide's blocks in order in `tmp_path`, and returns the names that its Python defined."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.chdir(tmp_path)

    def run(name):
        names = {}
        command = f'hyperslab() {{ {shlex.quote(sys.executable)} -m hyperslab "$@"; }}\n'
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (GUIDES / name).read_text(), re.DOTALL):
            if language == "python":
                exec(code, names)
            else:
                subprocess.run(["bash", "-euc", command + code], check=True, timeout=300)
        return names

    return run


def test_photons(follow, tmp_path, monkeypatch):
    first = tmp_path / "granules/ATL03_00.h5"
    first.parent.mkdir()
    make_atl03(first, mb=5)
    for number in range(1, 20):
        os.link(first, first.with_name(f"ATL03_{number:02}.h5"))
    with serve(tmp_path, latency_ms=10) as store:
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        photons = follow("photons.md")["photons"]
    with h5py.File(first) as file:
        beams = [file[f"gt{number}l/heights"] for number in (1, 2, 3)]
        heights = [beam["h_ph"][:][(beam["lat_ph"][:] >= 59.51) & (beam["lat_ph"][:] < 59.52)] for beam in beams]
    np.testing.assert_array_equal(photons["h_ph"], np.tile(np.concatenate(heights), 20))
    assert str(photons["delta_time"][0]).startswith("2019-11-30T")
    assert len((tmp_path / "photons.csv").read_text().splitlines()) == 1 + len(heights[0]) > 1000


def test_virtual_images(follow, tmp_path):
    scan = Scan(nav=(12, 16), sig=(64, 64))
    write_mib(scan, tmp_path / "scan", frames_per_file=5)
    images = follow("virtual-images.md")["images"]
    frames = np.reshape(list(scan.frames()), (12, 16, 64, 64))
    np.testing.assert_allclose(images[..., 0], frames[..., np.hypot(*np.ogrid[-32:32, -32:32]) <= 12].sum(axis=-1))
    for name in ("bright_field", "dark_field", "center_of_mass", "center_x"):
        picture = np.asarray(Image.open(tmp_path / f"{name}.png"))
        assert picture.shape[0] == 12
        assert picture.std() > 10


def test_rechunking(follow, command, tmp_path):
    command("demo", tmp_path / "demo", "--quiet")
    (sample,) = tmp_path.glob("demo/samples/*-raw_records-*")
    store = shutil.copytree(sample, tmp_path / "strax_data" / sample.name)
    make_cube(tmp_path / "sst.nc", mb=0.5, grid=(36, 72))
    series = follow("rechunking.md")["series"]
    assert len(hs.open(store).attrs["chunks"]) == 2
    np.testing.assert_array_equal(hs.open(store)[:], hs.open(sample)[:])
    expected = xr.load_dataset(tmp_path / "sst.nc", engine="netcdf4").sst.sel(lat=-2.5, lon=175, method="nearest")
    # JSON has one float type, so xarray unpacks the Zarr copy in float64 and the source in float32.
    np.testing.assert_allclose(series, expected, rtol=2e-7)
