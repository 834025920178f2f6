"""Builds hyperslab, installs the reference tools, and runs every test.

    python3 tools/check.py                  the Rust tests, then the Python tests in each of their environments
    python3 tools/check.py --lint           first rustfmt, clippy, rustdoc, ruff and mypy
    python3 tools/check.py -k strax -x      anything else goes to pytest

Everything that it installs stays under target/. Tests that need the corpus of real files (HYPERSLAB_CORPUS) or
SeaweedFS (`weed` on the path) are skipped and listed if those are absent; with HYPERSLAB_REQUIRE_ALL=1 they fail.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import ROOT, Environments, SetupError, call, note

WORK = ROOT / "target/check"
SUITES = {
    "main": ["tests", "--ignore=tests/frames", "--ignore=tests/strax"],
    "frames": ["tests/frames"],
    "strax": ["tests/strax"],
}
FUZZ = ["--manifest-path", "fuzz/Cargo.toml"]
FUZZING = ["--target-dir", "target/fuzz", "--config", 'build.rustflags=["--cfg", "fuzzing"]']
NOTHING_SELECTED = 5  # pytest's exit status

Step = tuple[str, list[str | Path]]


def lint_steps(environments: Environments) -> list[Step]:
    python = environments.python("main")
    call(environments.uv, "pip", "install", "--quiet", "-p", python, "-r", ROOT / "tools/requirements/lint.txt")
    return [
        ("rustfmt", ["cargo", "fmt", "--all", "--check"]),
        ("clippy", ["cargo", "clippy", "--locked", "--workspace", "--all-targets", "--", "-D", "warnings"]),
        ("rustfmt of the fuzz targets", ["cargo", "fmt", *FUZZ, "--check"]),
        ("clippy of the fuzz targets", ["cargo", "clippy", *FUZZ, *FUZZING, "--", "-D", "warnings"]),
        ("rustdoc", ["cargo", "doc", "--locked", "--no-deps", "-p", "hyperslab"]),
        ("ruff check", [python, "-m", "ruff", "check"]),
        ("ruff format", [python, "-m", "ruff", "format", "--check"]),
        ("mypy", [python, "-m", "mypy"]),
        ("stubs", [python, "-m", "mypy.stubtest", "--ignore-missing-stub", "hyperslab._native"]),
    ]


def test_steps(environments: Environments, for_pytest: list[str]) -> list[Step]:
    steps: list[Step] = [("Rust tests", ["cargo", "test", "--locked", "--workspace", "--exclude", "hyperslab-python"])]
    for name, folders in SUITES.items():
        steps.append((f"Python tests: {name}", [environments.python(name), "-m", "pytest", *folders, *for_pytest]))
    return steps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lint", action="store_true", help="also check formatting, lints and types")
    options, for_pytest = parser.parse_known_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        raise SetupError("the tests need Python 3.11 or later")
    environments = Environments(WORK, {}, extra="test")
    steps = (lint_steps(environments) if options.lint else []) + test_steps(environments, for_pytest)
    failed = []
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        package = environments.install_hyperslab(Path(scratch))
        variables = os.environ | {
            "PYTHONPATH": str(package),
            "PATH": os.pathsep.join([str(package / "bin"), os.environ["PATH"]]),
            "PYO3_PYTHON": str(environments.python("main")),
            "NUMBA_CACHE_DIR": str(WORK / "numba"),
            "RUSTDOCFLAGS": "-D warnings",
        }
        for name, command in steps:
            note(f"\n==== {name}")
            status = subprocess.run(command, cwd=ROOT, env=variables, check=False).returncode
            if status and not (for_pytest and status == NOTHING_SELECTED):
                failed.append(name)
    note(f"\nfailed: {', '.join(failed)}" if failed else "\nall passed")
    return int(bool(failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(str(error))
