"""Installs the peers for tests and benchmarks, in three virtual environments because their pins conflict."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFERRED_PYTHON = {"main": "3.12", "frames": "3.12", "strax": "3.11"}
NAMES = tuple(PREFERRED_PYTHON)


class SetupError(Exception):
    """An environment or an input could not be made."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def call(*command: str | Path, env: dict[str, str] | None = None) -> None:
    """Runs a set-up step. Its output goes to stderr, so that stdout holds only the report."""
    if subprocess.run(command, stdout=sys.stderr, env=env, check=False).returncode:
        raise SetupError(f"failed: {' '.join(map(str, command))}")


def find_python(version: str) -> str:
    """That version if it is on the path or under pyenv, else the one that is running."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in (shutil.which(f"python{version}"), *pyenv.glob(f"versions/{version}.*/bin/python")):
        if candidate and subprocess.run([candidate, "-V"], capture_output=True, check=False).returncode == 0:
            return str(candidate)
    return sys.executable


@dataclass
class Environments:
    work: Path
    given: dict[str, Path]
    # The name of a file of pins that every environment gets beside its own.
    extra: str | None = None

    @cached_property
    def uv(self) -> Path:
        if found := shutil.which("uv"):
            return Path(found)
        folder = self.work / "uv"
        if not (folder / "bin/uv").exists():
            call(sys.executable, "-m", "venv", folder)
            call(folder / "bin/python", "-m", "pip", "install", "--quiet", "uv")
        return folder / "bin/uv"

    def python(self, name: str) -> Path:
        """The environment's interpreter. It is installed on first use, and again when its pins change."""
        if name in self.given:
            return self.given[name]
        folder = self.work / name
        pins = "".join((ROOT / f"tools/requirements/{part}.txt").read_text() for part in (name, self.extra) if part)
        python, installed = folder / "bin/python", folder / "installed.txt"
        if not (python.exists() and installed.exists() and installed.read_text() == pins):
            note(f"installing the {name} environment in {folder}")
            if not python.exists():
                call(self.uv, "venv", "--quiet", "--no-project", "-p", find_python(PREFERRED_PYTHON[name]), folder)
            wanted = folder / "wanted.txt"
            wanted.write_text(pins)
            call(self.uv, "pip", "install", "--quiet", "--compile-bytecode", "-p", python, "-r", wanted)
            wanted.replace(installed)
        return python

    def install_hyperslab(self, scratch: Path) -> Path:
        """Builds the release wheel and unpacks it. Returns the folder to import it from."""
        note("building hyperslab")
        target = scratch / "wheel"
        into = ("-p", self.python("main"), "--target", target, "--compile-bytecode")
        call(self.uv, "pip", "install", "--quiet", "--no-deps", "--reinstall-package", "hyperslab", *into, ROOT)
        return target


def source_tree(scratch: Path) -> list[Path]:
    """Folders to import the checkout from. The second holds only its entry points, by which xarray finds the engine."""
    import tomllib  # here, so that an older Python gets as far as the version check

    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"].get("entry-points", {})
    lines = []
    for group, entries in groups.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    info = scratch / "entry-points/hyperslab-0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: hyperslab\nVersion: 0\n")
    (info / "entry_points.txt").write_text("\n".join(lines))
    return [ROOT / "python", info.parent]
