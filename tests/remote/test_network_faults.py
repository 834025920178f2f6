"""A bad network gives the right values or an error, and never mixed data or a hang."""

import multiprocessing
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from make_granules import HEIGHTS

import hyperslab as hs

PATHS = [f"gt1l/heights/{name}" for name in HEIGHTS]


def opened(store, key, scheme="s3", **options):
    return hs.open(getattr(store, scheme)(key), storage_options=store.storage_options | options)


@pytest.mark.parametrize(("scheme", "redirect"), [("s3", False), ("http", False), ("http", True)])
def test_equal_results_with_503s_and_cut_bodies(serve, folder, granule, scheme, redirect):
    store = serve(fail=0.1, cut=0.05, redirect=redirect, seed=1)
    file = opened(store, granule, scheme)
    paths = [path for path, node in file.walk() if isinstance(node, hs.Array)]
    with h5py.File(folder / granule) as reference:
        assert len(paths) > 1000
        for path, values in file.read(paths).items():
            assert np.array_equal(values, reference[path][()]), path
    assert store.stats()["failed"] > 0
    assert store.stats()["cut"] > 0


def test_a_cut_body_is_resumed_and_not_fetched_again(serve, sample):
    whole, cutting = serve(), serve(cut=0.6)
    for store in (whole, cutting):
        np.testing.assert_array_equal(opened(store, sample.key)["x"][:], sample.values)
    assert cutting.stats()["cut"] > 0
    assert cutting.stats()["bytes"] == whole.stats()["bytes"]


def test_a_stalled_request_is_made_again(stand_in, sample):
    release = threading.Event()

    def answer(request):
        if len(server.requests) == 1:
            release.wait(120)
        return request.content(sample.content)

    server = stand_in(answer)
    assert hs.open(f"{server.url}/a.nc")["x"][0] == sample.values[0]
    assert len(server.requests) == 2
    release.set()


@pytest.mark.parametrize(
    ("faults", "cause"), [({"fail": 1}, "HTTP 503 SlowDown"), ({"latency_ms": 60_000}, "stopped answering")]
)
def test_tries_end_at_the_deadline(serve, sample, faults, cause):
    with pytest.raises(hs.StorageError, match=f"s3://bucket/sample.nc: .*{cause} .gave up"):
        opened(serve(**faults), sample.key, timeout=0.4)


@pytest.mark.parametrize("look_up", [lambda file: file.read(PATHS), lambda file: list(file.walk())])
def test_an_outage_during_a_look_up_is_one_error(stand_in, folder, granule, look_up):
    content = (folder / granule).read_bytes()
    server = stand_in(lambda r: r.content(content) if len(server.requests) == 1 else r.refusal(503, "SlowDown"))
    with pytest.raises(hs.StorageError, match="gave up"):
        look_up(hs.open(f"{server.url}/a.h5", storage_options={"timeout": 0.3}))
    assert len(server.requests) < 100


def test_reading_ahead_is_not_tried_again_once_the_call_has_failed(stand_in, folder, granule):
    content, tries = (folder / granule).read_bytes(), []

    def answer(request):
        if request.headers["range"].endswith(f"-{len(content) - 1}"):
            tries.append(request)
            return request.refusal(503, "SlowDown", **{"Retry-After": 1})
        return request.refusal(400, "No") if tries else request.content(content)

    file = hs.open(f"{stand_in(answer).url}/a.h5")
    with pytest.raises(hs.StorageError, match="HTTP 400"):
        file.read([path.replace("gt1l", "gt2l") for path in PATHS])
    before = len(tries)
    time.sleep(2.3)
    assert len(tries) <= before + 1


def test_a_closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(hs.StorageError, match=r"cannot connect.*at try 4"):
            hs.open(f"http://127.0.0.1:{reserved.getsockname()[1]}/a.nc")


@pytest.mark.parametrize(("status", "kind"), [(403, PermissionError), (404, FileNotFoundError)])
def test_refusals_are_not_retried(stand_in, status, kind):
    server = stand_in(lambda request: request.refusal(status, "No"))
    for url in (f"{server.url}/bucket/a.nc", "s3://bucket/a.nc"):
        with pytest.raises(kind, match=f"{url}: .*HTTP {status}"):
            hs.open(url, storage_options={"endpoint_url": server.url, "key": "a", "secret": "b"})
    assert [request.target for request in server.requests].count("/bucket/a.nc") == 2


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_replaced_object_is_an_error_and_opening_again_sees_it(serve, folder, sample, scheme):
    store, path, next_path = serve(), folder / "bucket/changing.nc", folder / "next.nc"
    path.write_bytes(sample.content)
    array = opened(store, "bucket/changing.nc", scheme)["x"]
    next_path.write_bytes(sample.content[:-8] + bytes(8))
    next_path.replace(path)
    with pytest.raises(hs.StorageError, match="changed after it was opened"):
        array[:]
    assert opened(store, "bucket/changing.nc", scheme)["x"][-1] == 0


@pytest.mark.parametrize(
    ("before", "after", "growth"),
    [
        ({"ETag": '"1"'}, {"ETag": '"2"'}, b""),
        ({"ETag": 'W/"1"'}, {"ETag": 'W/"2"'}, b""),
        ({"Last-Modified": "Mon"}, {"Last-Modified": "Tue"}, b""),
        ({}, {}, b"more"),
    ],
)
def test_a_change_is_seen_where_if_match_is_ignored(stand_in, sample, before, after, growth):
    state = [sample.content, before]
    array = hs.open(stand_in(lambda request: request.content(state[0], **state[1])).url + "/a.nc")["x"]
    state[:] = sample.content + growth, after
    with pytest.raises(hs.StorageError, match="changed after it was opened"):
        array[:]


@pytest.mark.parametrize(
    "content_range", ["", "bytes 0-9/*", "bytes 0-99/100", "bytes 0-9/5", f"bytes 0-9/{2**64 - 1}"]
)
def test_an_answer_that_does_not_say_what_it_holds(stand_in, content_range):
    with pytest.raises(hs.StorageError, match="Content-Range"):
        hs.open(stand_in(lambda request: (206, {"Content-Range": content_range}, bytes(10))).url + "/a.nc")


def test_an_empty_object(serve, folder):
    (folder / "bucket/empty.h5").touch()
    with pytest.raises(hs.CorruptError, match="empty"):
        opened(serve(), "bucket/empty.h5")


def test_a_failed_read_can_be_repeated(stand_in, sample):
    is_down = [False]
    server = stand_in(lambda r: r.refusal(403, "AccessDenied") if is_down[0] else r.content(sample.content))
    array = hs.open(f"{server.url}/a.nc")["x"]
    is_down[0] = True
    with pytest.raises(PermissionError):
        array[:]
    is_down[0] = False
    np.testing.assert_array_equal(array[:], sample.values)


def test_many_threads(serve, folder, granule):
    file = opened(serve(latency_ms=5), granule)
    with ThreadPoolExecutor(16) as pool, h5py.File(folder / granule) as reference:
        for path, values in zip(PATHS * 2, pool.map(lambda path: file[path][::3], PATHS * 2), strict=True):
            np.testing.assert_array_equal(values, reference[path][:][::3])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_child_reads_what_its_parent_opened_and_is_still_reading(serve, sample, scheme):
    array = opened(serve(latency_ms=30), sample.key, scheme)["x"]
    with ThreadPoolExecutor(1) as pool:
        in_parent = pool.submit(array.__getitem__, ...)
        check = {"target": lambda: np.testing.assert_array_equal(array[:], sample.values), "daemon": True}
        children = [multiprocessing.get_context("fork").Process(**check) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join(30)
        assert [child.exitcode for child in children] == [0, 0, 0]
        np.testing.assert_array_equal(in_parent.result(), sample.values)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("source", ["url", "fsspec.open(url, block_size=1).open()"])
def test_ctrl_c_stops_a_read_that_waits(stand_in, sample, source):
    waiting, release = threading.Event(), threading.Event()

    def answer(request):
        if "range" not in request.headers:
            return 200, {}, sample.content
        if not request.headers["range"].startswith("bytes=0-"):
            waiting.set()
            release.wait(120)
        return request.content(sample.content)

    script = f"import fsspec, hyperslab; url = '{stand_in(answer).url}/a.nc'; hyperslab.open({source})['x'][:]"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        assert waiting.wait(30)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
    release.set()
    assert errors.endswith("KeyboardInterrupt\n"), errors


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_many_servers_under_a_limit_of_64_open_files(serve, granule):
    urls = [serve(latency_ms=5).http(granule) for _ in range(5)]
    script = f"""
import resource, hyperslab
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
for url in {urls}:
    hyperslab.open(url).read({PATHS})
    own_files = [open(hyperslab.__file__) for _ in range(16)]
    del own_files
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
