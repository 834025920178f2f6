"""SeaweedFS on loopback: a real S3 server, which checks signatures. Needs `weed` on PATH.

    with serve() as store:
        store.s3("bucket/a.h5"); store.storage_options

As a program it prints its URL, and stops when standard input closes. It has one bucket, `bucket`, and takes the key
and secret `test`. Telemetry is off.
"""

from __future__ import annotations

import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from slow_store import HOST, Store

BUCKET = "bucket"
PORTS = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
USER = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
START_SECONDS = 90


def free_ports(count: int) -> list[int]:
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def status(port: int, method: str, path: str, body: bytes | None = None) -> int | None:
    with suppress(OSError), closing(http.client.HTTPConnection(HOST, port, timeout=30)) as connection:
        connection.request(method, path, body)
        return connection.getresponse().status
    return None


def is_ready(ports: dict[str, int]) -> bool:
    """The bucket is made through the filer, which needs no signature."""
    return (
        status(ports["s3.port"], "GET", "/") == 403
        and status(ports["filer.port"], "PUT", f"/buckets/{BUCKET}/ready", b"ready") == 201
    )


@contextmanager
def serve() -> Iterator[Store]:
    ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        Path(folder, "users.json").write_text(json.dumps({"identities": [USER]}))
        settings = {
            **ports,
            **dict.fromkeys(("ip", "ip.bind"), HOST),
            "dir": folder,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "master.raftHashicorp": "true",
            "master.electionTimeout": "500ms",
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": Path(folder, "filer"),
            "s3": "true",
            "s3.config": Path(folder, "users.json"),
            "s3.localSocket": Path(folder, "s3"),
            "s3.port.iceberg": 0,
        }
        command = ["weed", f"-logdir={folder}", "server", *(f"-{name}={value}" for name, value in settings.items())]
        with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            try:
                deadline = time.monotonic() + START_SECONDS
                while not is_ready(ports):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"SeaweedFS did not start:\n{Path(log.name).read_text()[-2000:]}")
                    time.sleep(0.1)
                yield Store(f"http://{HOST}:{ports['s3.port']}")
            finally:
                process.kill()


if __name__ == "__main__":
    with serve() as running:
        print(running.url, flush=True)
        sys.stdin.read()
