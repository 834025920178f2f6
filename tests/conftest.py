"""Fixtures that all tests share."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import seaweed

ROOT = Path(__file__).resolve().parents[1]


def missing(what):
    """Skips the test, or fails it where everything is required, as in CI."""
    if os.environ.get("HYPERSLAB_REQUIRE_ALL") == "1":
        pytest.fail(f"required, but missing: {what}")
    pytest.skip(f"missing: {what}")


@pytest.fixture(scope="session")
def require():
    """`require(found, what)` skips or fails the test unless `found` is true."""
    return lambda found, what: found or missing(what)


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files that others wrote, with `hdf5`, `frames` and `strax` in it."""
    folder = Path(os.environ.get("HYPERSLAB_CORPUS", ROOT.parent / "shared" / "corpus"))
    if not folder.is_dir():
        missing("the corpus of real files; set HYPERSLAB_CORPUS to its folder")
    return folder


@pytest.fixture(scope="session")
def command():
    """`command(*arguments, status=0)` runs `hyperslab`, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        line = [sys.executable, "-m", "hyperslab", *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def real_s3(require):
    require(shutil.which("weed"), "SeaweedFS (`weed` on PATH; conda-forge has it as seaweedfs)")
    with seaweed.serve() as store:
        yield store


@pytest.fixture(scope="session", autouse=True)
def _no_real_accounts():
    """Keeps the developer's own cloud settings out of every test."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "EARTHDATA_"))]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "NETRC"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_works():
    """A shell starts background jobs with Ctrl-C ignored, and the processes that tests start would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
