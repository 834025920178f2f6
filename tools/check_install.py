"""Installs hyperslab in each way that the README names, outside the checkout, and has each installation run `demo`.

    python3 tools/check_install.py                every way
    python3 tools/check_install.py wheel sdist    only these

The git ways install what is committed. The builds share target/install, so the dependencies are compiled once.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from environments import ROOT, SetupError, call, note

SCRIPTS = "Scripts" if os.name == "nt" else "bin"
NUMPY_ALONE = """
import importlib.metadata, hyperslab as hs
assert {d.name for d in importlib.metadata.distributions()} <= {"hyperslab", "numpy", "pip", "setuptools"}
assert hs.open("demo/samples/granule.h5")["gt1l/heights/h_ph"][:5].shape == (5,)
"""


def environment(folder: Path, *packages: str | Path) -> Path:
    """A new virtual environment with these packages. Returns its folder of programs."""
    call(sys.executable, "-m", "venv", folder)
    call(folder / SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--no-cache-dir", *packages)
    return folder / SCRIPTS


def packaged(kind: str) -> Callable[[Path], Path]:
    def install(folder: Path) -> Path:
        builder = environment(folder / "builder", "build")
        call(builder / "python", "-m", "build", f"--{kind}", "--outdir", folder / "dist", ROOT)
        return environment(folder / "user", *(folder / "dist").iterdir())

    return install


def with_cargo(*source: str | Path) -> Callable[[Path], Path]:
    def install(folder: Path) -> Path:
        call("cargo", "install", "--quiet", "--locked", "--root", folder, *source)
        return folder / "bin"

    return install


WAYS: dict[str, Callable[[Path], Path]] = {
    "wheel": packaged("wheel"),
    "sdist": packaged("sdist"),
    "pip-git": lambda folder: environment(folder / "user", f"git+{ROOT.as_uri()}"),
    "cargo-path": with_cargo("--path", ROOT / "crates/cli"),
    "cargo-git": with_cargo("--git", ROOT.as_uri(), "hyperslab-cli"),
}


def check(way: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        programs = WAYS[way](Path(name))
        subprocess.run([programs / "hyperslab", "demo", "demo", "--quiet"], cwd=name, check=True)
        if not way.startswith("cargo"):
            subprocess.run([programs / "python", "-I", "-c", NUMPY_ALONE], cwd=name, check=True)


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(WAYS):
        sys.exit(f"{__doc__}\nThere is no way {', '.join(unknown)}; there are {', '.join(WAYS)}.")
    os.environ.pop("PYTHONPATH", None)
    os.environ.setdefault("CARGO_TARGET_DIR", str(ROOT / "target/install"))
    for way in sys.argv[1:] or WAYS:
        try:
            check(way)
        except (SetupError, subprocess.CalledProcessError) as error:
            sys.exit(f"{way}: {error}")
        note(f"{way}: works")


if __name__ == "__main__":
    main()
