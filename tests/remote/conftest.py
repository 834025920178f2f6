"""Data and loopback servers for the tests of remote access."""

import re
import ssl
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import make_granules
import netCDF4
import numpy as np
import pytest
import slow_store


@dataclass(frozen=True)
class Sample:
    """A classic NetCDF file whose variable `x` is too long for the first request."""

    key: str
    content: bytes
    values: np.ndarray


@pytest.fixture(scope="session", autouse=True)
def _no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("HYPERSLAB_BEARER_TOKEN", "HYPERSLAB_INSTANCE_METADATA"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """What the slow store serves. Its one bucket is called `bucket`."""
    root = tmp_path_factory.mktemp("store")
    (root / "bucket").mkdir()
    return root


@pytest.fixture(scope="session")
def sample(folder):
    key, values = "bucket/sample.nc", np.random.default_rng(0).random(500_000)
    with netCDF4.Dataset(folder / key, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.createDimension("n", len(values))
        file.createVariable("x", "f8", ("n",))[:] = values
    return Sample(key, (folder / key).read_bytes(), values)


@pytest.fixture(scope="session")
def granule(folder):
    """The key of an ATL03-like file."""
    make_granules.make_atl03(folder / "bucket/granule.h5", mb=100, seed=3)
    return "bucket/granule.h5"


@pytest.fixture
def serve(folder):
    """`serve(**options)` starts the slow store, by default without delay."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(slow_store.serve(folder, **{"latency_ms": 0} | options))


@dataclass
class Request:
    method: str
    target: str
    headers: dict

    def content(self, content, **headers):
        """The answer of a server that has this content and knows ranges."""
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["range"]).groups())
        part = content[first : last + 1]
        return 206, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}", **headers}, part

    @staticmethod
    def refusal(status, code, **headers):
        """An error as S3 words it, with a message that must not be shown."""
        return status, headers, f"<Error><Code>{code}</Code><Message>hunter2</Message></Error>".encode()


@dataclass
class StandIn:
    url: str
    requests: list = field(default_factory=list)

    def sent(self, header):
        """Every value that requests had for a header, with None for those without it."""
        return {request.headers.get(header) for request in self.requests}


@pytest.fixture
def stand_in():
    """`stand_in(answer)` starts a server that replies with `answer(request)`: status, headers and body."""

    def start(answer, certificate=None):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def reply(self):
                request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()})
                running.requests.append(request)
                status, headers, body = answer(request)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = reply

            def handle(self):
                with suppress(OSError):
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        server = stack.enter_context(Server(("127.0.0.1", 0), Handler))
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        running = StandIn(f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return running

    with ExitStack() as stack:
        yield start
