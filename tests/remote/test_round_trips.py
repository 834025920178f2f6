"""What reading costs: requests, bytes, and the longest chain of requests that waited for each other."""

import h5py
import numpy as np
import pytest
import xarray as xr
from make_granules import BEAMS, HEIGHTS

import hyperslab as hs
from hyperslab.xarray import Engine

# Long enough that requests which are made together overlap on a busy machine.
LATENCY_MS = 100


@pytest.fixture
def store(serve):
    return serve(latency_ms=LATENCY_MS, mb_per_s=0)


def opened(store, key):
    return hs.open(store.s3(key), storage_options=store.storage_options)


def check_read(store, folder, key, selections):
    """The store's counters, and the share of the object that was fetched."""
    found = opened(store, key).read(selections)
    with h5py.File(folder / key) as reference:
        for path, index in selections.items():
            np.testing.assert_array_equal(found[path], reference[path][index])
    return store.stats(), store.stats()["bytes"] / (folder / key).stat().st_size


def test_opening_is_one_request(store, sample, granule):
    before = hs.stats()
    assert opened(store, sample.key)["x"][:100].tolist() == sample.values[:100].tolist()
    assert opened(store, granule).attrs["short_name"] == "ATL03"
    assert store.stats()["requests"] == 2
    # The process's counters may also hold the last tries of what earlier tests read ahead.
    assert hs.stats()["requests"] - before["requests"] >= 2
    assert hs.stats()["bytes_fetched"] - before["bytes_fetched"] >= store.stats()["bytes"] == 2 << 20


def test_a_group(store, folder, granule):
    stats, share = check_read(store, folder, granule, {f"gt2l/heights/{name}": () for name in HEIGHTS})
    assert stats["chain"] <= 8
    assert stats["requests"] <= 80
    assert share < 0.4


def test_slices_of_many_variables(store, folder, granule):
    names = ("delta_time", "h_ph", "lat_ph", "lon_ph")
    selections = {f"{beam}/heights/{name}": np.s_[100_000:101_000] for beam in BEAMS for name in names}
    stats, share = check_read(store, folder, granule, selections)
    assert stats["chain"] <= 8
    assert stats["requests"] <= 100
    assert share < 0.4


def test_one_small_slice(store, folder, granule):
    stats, share = check_read(store, folder, granule, {"gt3l/heights/h_ph": np.s_[400_000:400_100]})
    assert stats["requests"] <= 15
    assert share < 0.12


def test_a_walk_brings_all_attributes_and_no_block_twice(store, folder, granule):
    nodes = dict(opened(store, granule).walk())
    stats = store.stats()
    assert stats["chain"] <= 8
    assert stats["bytes"] < (folder / granule).stat().st_size
    assert len(nodes) > 1000
    assert nodes["/gt3r/heights/h_ph"].attrs["units"] == "meters"
    assert all(node.attrs is not None for node in nodes.values())
    assert store.stats() == stats


def test_a_paged_file_comes_by_pages(store, folder):
    rng = np.random.default_rng(0)
    with h5py.File(folder / "bucket/paged.h5", "w", fs_strategy="page", fs_page_size=4 << 20, libver="v110") as file:
        for number in range(40):
            group = file.create_group(f"{number}/deep/er")
            group.attrs.update({f"text{n}": np.bytes_("x" * 10_000) for n in range(6)})
            group.create_dataset("x", data=rng.random(100_000), chunks=(500,), maxshape=(None,))
    stats, share = check_read(store, folder, "bucket/paged.h5", {f"{n}/deep/er/x": np.s_[-5:] for n in (20, 30, 39)})
    assert stats["chain"] == 3
    assert share < 0.15


@pytest.mark.parametrize("step", [1, 37, 20_000])
def test_scattered_ranges_are_merged_or_fetched_together(serve, folder, step):
    # A hundred connections take their time to open.
    store = serve(latency_ms=5 * LATENCY_MS, mb_per_s=0)
    values = np.random.default_rng(0).random(2_000_000)
    with h5py.File(folder / "bucket/plain.h5", "w") as file:
        file["x"] = values
    stats, share = check_read(store, folder, "bucket/plain.h5", {"x": np.s_[::step]})
    assert stats["chain"] == 2
    assert stats["requests"] <= 101
    assert share < (0.1 if step == 20_000 else 1.1)


def test_a_small_budget_still_reads(serve, folder, granule):
    before = hs.configure()["max_memory"]
    hs.configure(max_memory=1 << 20)
    try:
        check_read(serve(), folder, granule, {f"gt1r/heights/{name}": () for name in HEIGHTS})
    finally:
        hs.configure(max_memory=before)


def test_xarray_does_not_wait_for_each_variable(store, folder, granule):
    keywords = {"engine": Engine, "group": "gt2l/heights", "decode_times": False}
    dataset = xr.load_dataset(store.s3(granule), storage_options=store.storage_options, **keywords)
    assert store.stats()["chain"] <= 10
    with h5py.File(folder / granule) as reference:
        for name in HEIGHTS:
            np.testing.assert_array_equal(dataset[name], reference[f"gt2l/heights/{name}"])
