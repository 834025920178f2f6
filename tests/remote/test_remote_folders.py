"""Sources that are many objects: groups of frame files, and strax stores."""

import shutil

import numpy as np
import pytest

import hyperslab as hs

LAYOUT = {"dtype": "<u2", "sig_shape": (16, 16), "frame_header": 13}


@pytest.fixture(scope="module")
def frames(folder):
    """More files than one page of a listing holds, of two frames each."""
    values = np.random.default_rng(0).integers(0, 4096, (1100, 2, 16, 16), "<u2")
    (folder / "bucket/my scan+/sub").mkdir(parents=True)
    (folder / "bucket/my scan+/sub/frame_0.raw").touch()
    for number, pair in enumerate(values):
        content = b"".join(bytes(13) + frame.tobytes() for frame in pair)
        (folder / f"bucket/my scan+/frame_{number}.raw").write_bytes(content)
    return values.reshape(-1, 16, 16)


@pytest.mark.parametrize("source", ["my scan+", "my scan+/", "my scan+/frame_*.raw"])
def test_listed_files_open_without_a_request(serve, frames, source):
    store = serve()
    scan = hs.open_raw(f"s3://bucket/{source}", storage_options=store.storage_options, **LAYOUT)
    assert scan.shape == frames.shape
    assert store.stats()["requests"] <= 3
    store.reset()
    np.testing.assert_array_equal(scan[1990:2010], frames[1990:2010])
    assert store.stats()["requests"] == 10


def test_a_sum_over_a_bad_network(serve, frames):
    store = serve(fail=0.1, cut=0.05)
    scan = hs.open_raw("s3://bucket/my scan+", storage_options=store.storage_options, **LAYOUT)
    np.testing.assert_array_equal(scan.sum(axis=0), frames.sum(axis=0))


def test_files_are_fetched_side_by_side(serve, frames):
    store = serve(latency_ms=100)
    scan = hs.open_raw([store.http(f"bucket/my scan+/frame_{n}.raw") for n in range(30)], **LAYOUT)
    np.testing.assert_array_equal(scan[:], frames[:60])
    assert (store.stats()["requests"], store.stats()["chain"]) == (30, 1)


def test_a_list_of_urls_asks_for_credentials_once(serve, frames):
    store, calls = serve(), []
    options = {"endpoint_url": store.url, "credentials": lambda: calls.append(1) or {"key": "a", "secret": "b"}}
    hs.open_raw([f"s3://bucket/my scan+/frame_{n}.raw" for n in range(30)], storage_options=options, **LAYOUT)
    assert calls == [1]


def test_opening_many_files_does_not_download_them(serve, folder):
    store, before = serve(latency_ms=100), hs.configure()["max_memory"]
    (folder / "bucket/long.raw").write_bytes(bytes(1 << 20))
    hs.configure(max_memory="64MiB")
    try:
        hs.open_raw([store.http("bucket/long.raw")] * 100, "u1", (1024, 1024))
    finally:
        hs.configure(max_memory=before)
    assert store.stats()["requests"] == 100
    assert store.stats()["bytes"] < 10 << 20


def test_a_prefix_that_is_absent(serve):
    options = serve().storage_options
    with pytest.raises(FileNotFoundError, match="s3://bucket/nothing"):
        hs.open_raw("s3://bucket/nothing", storage_options=options, **LAYOUT)
    with pytest.raises(FileNotFoundError, match="s3://bucket/nothing"):
        hs.open("s3://bucket/nothing", storage_options=options)


@pytest.mark.filterwarnings("ignore:.*stay whole:hyperslab.DataWarning")
@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_strax_stores(serve, folder, corpus, tmp_path, scheme):
    store = serve(fail=0.1, cut=0.05)
    originals = sorted((corpus / "strax").glob("*-raw_records-*"))
    assert originals
    for original in originals:
        shutil.copytree(original, folder / "bucket" / original.name, dirs_exist_ok=True)
        url, rows = getattr(store, scheme)(f"bucket/{original.name}"), hs.open(original)[:]
        remote = hs.open(url, storage_options=store.storage_options)
        assert remote[:].tobytes() == rows.tobytes()
        window = rows["time"][len(rows) // 3], rows["time"][len(rows) // 2]
        assert remote.between(*window).tobytes() == hs.open(original).between(*window).tobytes()
        hs.rechunk(url, tmp_path, target_size="1MB", storage_options=store.storage_options)
        assert hs.open(tmp_path / original.name)[:].tobytes() == rows.tobytes()
