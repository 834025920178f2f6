"""Rechunking to Zarr never harms the source or what is at the destination, and an interrupted job resumes."""

import http.client
import os
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import h5py
import netCDF4
import numpy as np
import pytest
import s3fs
import zarr
from slow_store import serve

import hyperslab as hs

VALUES = np.random.default_rng(0).integers(1, 999, (40, 64, 64), "i4")
IN_MANY_BLOCKS = {"chunks": (2, 32, 32), "max_memory": "200kB"}


@pytest.fixture
def source(tmp_path):
    zarr.create_array(tmp_path / "bucket/in.zarr", data=VALUES, chunks=(1, 64, 64))
    return tmp_path / "bucket/in.zarr"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fail_near_the_end(source, dest, **options):
    """Runs the job while a late chunk of the source is damaged, and then mends that chunk."""
    chunk = source / "c/37/0/0"
    sound = chunk.read_bytes()
    chunk.write_bytes(sound[:-5])
    with pytest.raises(hs.CorruptError, match=r"c.37.0.0"):
        hs.rechunk(source, dest, **options)
    chunk.write_bytes(sound)


def test_only_a_zarr_store_is_overwritten_and_only_on_request(source, tmp_path):
    zarr.create_array(tmp_path / "store", data=np.arange(9), chunks=(1,), zarr_format=2)
    zarr.open_group(tmp_path / "mixed")
    (tmp_path / "folder").mkdir()
    for name in ("file", "folder/0", "mixed/thesis.tex"):
        (tmp_path / name).write_text("precious")
    before = contents(tmp_path)
    for name, overwrite, message in [
        ("store", False, "exists already"),
        ("file", True, "a file of this name"),
        ("folder", True, "no Zarr store"),
        ("mixed", True, 'holds "thesis.tex"'),
    ]:
        for dry_run in (False, True):
            with pytest.raises(FileExistsError, match=message):
                hs.rechunk(source, tmp_path / name, overwrite=overwrite, dry_run=dry_run)
    assert contents(tmp_path) == before
    hs.rechunk(source, tmp_path / "store", overwrite=True)
    assert sorted(os.listdir(tmp_path / "store")) == ["c", "zarr.json"]


def test_the_source_is_never_the_destination(tmp_path):
    store = tmp_path / "in.zarr"
    zarr.open_group(store).create_array("a", data=VALUES)
    (tmp_path / "link").symlink_to(store)
    before = contents(store)
    for origin, dest in [
        (store, store),
        (store, tmp_path / "link"),
        (store, store / "a"),
        (store, store / "new"),
        (store / "a", store),
        (store / "zarr.json", store / "a"),
        (hs.open(store)["a"].view[:3], store / "a/../a"),
    ]:
        with pytest.raises(hs.ArgumentError, match="the destination is the source"):
            hs.rechunk(origin, dest, overwrite=True)
    assert contents(store) == before


@pytest.mark.parametrize(
    "name", ["..", "...", "zarr.json", "ZARR.JSON", ".zattrs", ".zarray", ".hyperslab-job", "a\\b"]
)
def test_names_that_zarr_would_misread_are_refused(tmp_path, name):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_group("g")[name] = [1]
    with pytest.raises(hs.UnsupportedError, match=r"the name .* in a Zarr store"):
        hs.rechunk(tmp_path / "in.h5", tmp_path / "out")
    assert os.listdir(tmp_path) == ["in.h5"]


def test_a_name_with_slashes_leads_nowhere(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createVariable("abcdefg", "i4")
    (tmp_path / "in.nc").write_bytes((tmp_path / "in.nc").read_bytes().replace(b"abcdefg", b"../../x"))
    with pytest.raises(hs.Error, match=r"\.\./\.\./x"):
        hs.rechunk(tmp_path / "in.nc", tmp_path / "deep/down/out")
    assert os.listdir(tmp_path) == ["in.nc"]


@pytest.mark.parametrize("options", [IN_MANY_BLOCKS, {"chunks": (-1, 8, 8), "max_memory": "200kB"}])
def test_a_failed_job_resumes(source, tmp_path, options):
    fail_near_the_end(source, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    report = hs.rechunk(source, tmp_path / "out", **options)
    assert 3 < report.resumed_blocks < report.blocks
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out")[:], VALUES)
    assert sorted(os.listdir(tmp_path)) == ["bucket", "out"]


@pytest.mark.parametrize("change", ["values", "view", "chunks", "compressor"])
def test_nothing_is_resumed_once_the_source_or_the_settings_differ(source, tmp_path, change):
    fail_near_the_end(source, tmp_path / "out", **IN_MANY_BLOCKS)
    options = IN_MANY_BLOCKS | {"chunks": {"chunks": (2, 32, 16)}, "compressor": {"compressor": "lz4"}}.get(change, {})
    if change == "values":
        zarr.open_array(source)[:2] = 0
    view = np.s_[:, ::-1] if change == "view" else np.s_[:]
    assert hs.rechunk(hs.open(source).view[view], tmp_path / "out", **options).resumed_blocks == 0
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out")[:], zarr.open_array(source)[:][view])


def test_a_killed_job_resumes(source, tmp_path, command):
    dest = tmp_path / "out"
    with serve(tmp_path, latency_ms=30) as server:
        arguments = ["rechunk", server.http("bucket/in.zarr"), dest, "--chunks", "2,32,32", "--max-memory", "200kB"]
        with subprocess.Popen([sys.executable, "-m", "hyperslab", *arguments]) as process:
            while len(list(tmp_path.glob(".out*/*/.hyperslab-job/done*/*"))) < 2:
                assert process.poll() is None
                time.sleep(0.005)
            process.kill()
        assert not dest.exists()
        assert not list(tmp_path.glob(".out*/**/zarr.json"))
        assert "resumed after" in command(*arguments).stdout
    np.testing.assert_array_equal(zarr.open_array(dest)[:], VALUES)
    assert sorted(os.listdir(tmp_path)) == ["bucket", "out"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_memory_limit_holds_for_the_whole_job(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        cube = file.create_dataset("a", (400, 512, 512), "u2", chunks=(1, 512, 512), compression="lzf")
        cube[0] = np.random.default_rng(0).integers(0, 9999, (512, 512))
        mask, stored = cube.id.read_direct_chunk((0, 0, 0))
        for step in range(1, 400):
            cube.id.write_direct_chunk((step, 0, 0), stored, mask)
    script = """if True:
        import re
        from hyperslab import rechunk, verify
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        before = peak()
        rechunk("in.h5", "out", chunks=(-1, 32, 32), max_memory="40MB")
        verify("out", max_memory="40MB")
        verify("in.h5", "out", max_memory="40MB")
        print(peak() - before)
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)) < 44e6


def test_long_texts_are_planned_by_their_length(tmp_path):
    zarr.create_array(tmp_path / "in", data=np.full(400, "x" * 50_000, "T"), chunks=(4,))
    report = hs.rechunk(tmp_path / "in", tmp_path / "out", max_memory="4MB")
    assert report.arrays["/"].block[0] * 50_000 < 4e6
    hs.verify(tmp_path / "in", tmp_path / "out")


class Prefix:
    """A new prefix on a real S3 server."""

    def __init__(self, server):
        self.options = {"storage_options": server.storage_options}
        self.url = server.s3(f"bucket/{uuid.uuid4().hex}/out.zarr")
        self.files = s3fs.S3FileSystem(**server.storage_options, use_listings_cache=False)

    def names(self):
        return {key.split("out.zarr/")[1] for key in self.files.find(self.url)}

    def values(self):
        return zarr.open_array(self.url, mode="r", **self.options)[:]


@pytest.mark.parametrize(
    "options",
    [
        {"chunks": (-1, 32, 32)},
        {"chunks": (5, 8, 8), "shards": (20, 32, 64), "max_memory": "2MB"},
        {"chunks": (-1, 16, 16), "zarr_format": 2, "max_memory": "300kB"},
    ],
)
def test_writing_to_s3(source, real_s3, options):
    prefix = Prefix(real_s3)
    hs.rechunk(source, prefix.url, **options, **prefix.options)
    np.testing.assert_array_equal(prefix.values(), VALUES)
    hs.verify(prefix.url, source, **prefix.options)
    with pytest.raises(FileExistsError, match="exists already"):
        hs.rechunk(source, prefix.url, **prefix.options)
    with pytest.raises(FileExistsError, match="no Zarr store"):
        hs.rechunk(source, prefix.url.removesuffix("/out.zarr"), overwrite=True, **prefix.options)
    with pytest.raises(hs.ArgumentError, match="the destination is the source"):
        hs.rechunk(prefix.url, prefix.url + "/", overwrite=True, **prefix.options)
    hs.rechunk(source, prefix.url, chunks=(-1, -1, -1), overwrite=True, **prefix.options)
    assert prefix.names() == {"zarr.json", "c/0/0/0"}


def test_an_unfinished_store_on_s3_has_no_metadata_and_resumes(source, real_s3):
    prefix = Prefix(real_s3)
    fail_near_the_end(source, prefix.url, **IN_MANY_BLOCKS, **prefix.options)
    assert "c/0/0/0" in prefix.names()
    with pytest.raises(FileNotFoundError):
        prefix.values()
    with pytest.raises(FileNotFoundError):
        hs.open(prefix.url, **prefix.options)
    assert hs.rechunk(source, prefix.url, **IN_MANY_BLOCKS, **prefix.options).resumed_blocks > 3
    np.testing.assert_array_equal(prefix.values(), VALUES)
    assert len(prefix.names()) == 1 + 20 * 2 * 2


@contextmanager
def watched(server, watch):
    """Options that lead to the server through a relay. It sends what `watch(request)` gives in place of the answer."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (answer := watch(self)):
                with closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection:
                    connection.request(self.command, self.path, body, dict(self.headers))
                    response = connection.getresponse()
                    kept = {name: value for name in ("ETag", "Content-Range") if (value := response.headers[name])}
                    answer = response.status, kept, response.read()
            with suppress(OSError):
                self.send_response(answer[0])
                for name, value in {"Content-Length": len(answer[2]), **answer[1]}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer[2])

        do_GET = do_PUT = do_DELETE = relay

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield {
                "storage_options": server.storage_options | {"endpoint_url": f"http://127.0.0.1:{relay.server_port}"}
            }
        finally:
            relay.shutdown()


def with_old_store(server):
    prefix = Prefix(server)
    zarr.create_array(prefix.url, data=-VALUES, chunks=(10, 32, 16), **prefix.options)
    return prefix


def test_a_store_on_s3_stays_until_the_new_one_is_whole(source, real_s3):
    prefix = with_old_store(real_s3)
    options = IN_MANY_BLOCKS | prefix.options | {"overwrite": True}
    fail_near_the_end(source, prefix.url, **options)
    np.testing.assert_array_equal(prefix.values(), -VALUES)
    assert hs.rechunk(source, prefix.url, **options).resumed_blocks > 3
    np.testing.assert_array_equal(prefix.values(), VALUES)
    assert len(prefix.names()) == 1 + 20 * 2 * 2


@pytest.mark.parametrize(
    ("method", "path"), [("DELETE", "zarr/c/0/0/3"), ("PUT", "zarr/c/1/0/0"), ("PUT", "zarr/zarr.json")]
)
def test_a_replacement_on_s3_that_breaks_off_shows_no_mixture_and_is_finished_later(source, real_s3, method, path):
    prefix, options = with_old_store(real_s3), {"chunks": (20, 32, 32), "overwrite": True}

    def refuse(request):
        return request.command == method and request.path.endswith(path) and (403, {}, b"")

    with watched(real_s3, refuse) as relayed, pytest.raises(PermissionError):
        hs.rechunk(source, prefix.url, **options, **relayed)
    with pytest.raises(FileNotFoundError):
        prefix.values()
    report = hs.rechunk(source, prefix.url, **options, **prefix.options)
    assert report.resumed_blocks == report.blocks
    np.testing.assert_array_equal(prefix.values(), VALUES)
    assert len(prefix.names()) == 1 + 2 * 2 * 2


def test_a_copy_that_fails_with_status_200_is_made_again(source, real_s3):
    prefix, failures = with_old_store(real_s3), [(200, {}, b"<Error><Code>InternalError</Code></Error>")]

    def fail_once(request):
        return (
            "x-amz-copy-source" in request.headers and request.path.endswith("c/0/0/0") and failures and failures.pop()
        )

    with watched(real_s3, fail_once) as relayed:
        hs.rechunk(source, prefix.url, chunks=(20, 32, 32), overwrite=True, **relayed)
    assert not failures
    np.testing.assert_array_equal(prefix.values(), VALUES)


def test_a_second_run_on_s3_is_refused(source, real_s3):
    prefix, refusals = Prefix(real_s3), []

    def start_another(request):
        if request.command == "PUT" and request.path.endswith("c/0/0/0") and not refusals:
            with pytest.raises(FileExistsError) as refusal:
                hs.rechunk(hs.open(source).view[::-1], prefix.url, overwrite=True, **prefix.options)
            refusals.append(str(refusal.value))

    with watched(real_s3, start_another) as relayed:
        hs.rechunk(source, prefix.url, chunks=(20, -1, -1), **relayed)
    assert "another run" in refusals[0]
    np.testing.assert_array_equal(prefix.values(), VALUES)
    assert prefix.names() == {"zarr.json", "c/0/0/0", "c/1/0/0"}


def test_the_claim_of_a_dead_run_is_taken_over(source, real_s3):
    prefix = Prefix(real_s3)
    prefix.files.pipe(f"{prefix.url}/.hyperslab-job/runs/dead", b"300")
    hs.rechunk(source, prefix.url, chunks=(-1, -1, -1), **prefix.options)
    assert prefix.names() == {"zarr.json", "c/0/0/0"}


def test_a_run_that_has_lost_its_claim_replaces_nothing(source, real_s3):
    prefix = with_old_store(real_s3)

    def take_over(request):
        if request.command == "PUT" and request.path.endswith("c/0/0/0"):
            for claim in prefix.files.find(f"{prefix.url}/.hyperslab-job/runs"):
                prefix.files.rm_file(claim)

    with watched(real_s3, take_over) as relayed, pytest.raises(hs.StorageError, match="another has taken its place"):
        hs.rechunk(source, prefix.url, chunks=(20, -1, -1), overwrite=True, **relayed)
    np.testing.assert_array_equal(prefix.values(), -VALUES)


def test_a_source_that_is_the_destination_by_another_address_is_not_overwritten(source, real_s3):
    prefix = Prefix(real_s3)
    hs.rechunk(source, prefix.url, chunks=(20, -1, -1), **prefix.options)
    before = prefix.names()

    class Gateway(BaseHTTPRequestHandler):
        """Serves the prefix over plain HTTP."""

        def do_GET(self):
            key = prefix.url + self.path.removeprefix("/public")
            body = prefix.files.cat_file(key) if self.path.startswith("/public/") and prefix.files.isfile(key) else None
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", len(body or b""))
            self.end_headers()
            self.wfile.write(body or b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.01,), daemon=True).start()
        alias = hs.open(f"http://127.0.0.1:{gateway.server_port}/public")
        with pytest.raises(hs.ArgumentError, match="the destination is the source"):
            hs.rechunk(alias, prefix.url, overwrite=True, **prefix.options)
        gateway.shutdown()
    assert prefix.names() == before


@pytest.mark.parametrize("is_replacing", [False, True])
def test_a_run_that_wakes_after_another_took_its_place_changes_nothing(source, real_s3, is_replacing):
    """The first run is held up within its uploads, or its copies, until the second has finished."""
    prefix = with_old_store(real_s3) if is_replacing else Prefix(real_s3)
    # A new server sits on its first write for seconds. If that were the claim, it would land after its deletion below.
    prefix.files.pipe(f"{prefix.url}.warm-up", b"x")
    options, is_held, is_over = {"chunks": (10, -1, -1), "overwrite": True}, threading.Event(), threading.Event()

    def hold_up(request):
        if request.command == "PUT" and "out.zarr/c/" in request.path and not is_over.is_set():
            is_held.set()
            is_over.wait(60)
            return 503, {}, b""
        return None

    with watched(real_s3, hold_up) as relayed, ThreadPoolExecutor() as pool:
        # One connection leaves the other uploads in the queue, and the pulse too.
        relayed["storage_options"]["max_connections"] = 1
        first = pool.submit(hs.rechunk, source, prefix.url, **options, **relayed)
        first.add_done_callback(lambda _: is_held.set())
        try:
            assert is_held.wait(60)
            assert not first.done(), first.exception()
            for claim in prefix.files.find(f"{prefix.url}/.hyperslab-job/runs"):
                prefix.files.rm_file(claim)
            hs.rechunk(hs.open(source).view[::-1], prefix.url, **options, **prefix.options)
        finally:
            is_over.set()
        with pytest.raises(hs.StorageError, match="another has taken its place"):
            first.result()
    np.testing.assert_array_equal(prefix.values(), VALUES[::-1])
