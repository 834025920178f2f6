"""Whole processes: Python's start, the command as the Python package installs it, and a Rust program."""

from __future__ import annotations

import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rows import Floor, Input, Row, Work
from rows._arrays import FILE, GZIP, MAP, h5py_array, hidefix_all, inflate_and, median_seconds, one_array

ROOT = Path(__file__).resolve().parents[2]
SMALL = one_array("small", 10, 10)
COMMAND = "from hyperslab.__main__ import main; main()"
READ = "import sys, h5py, numpy as np; a = h5py.File(sys.argv[1])['a'][...]; out = sys.argv[2]\n"
# The same contrast as ours, and Pillow's fastest level.
PILLOW = """from PIL import Image
low, high = np.quantile(a, [0.001, 0.999], method='nearest')
Image.fromarray(np.clip((a - low) * (255 / (high - low)) + 0.5, 0, 255).astype('u1')).save(out, compress_level=1)"""


def run(*arguments: object) -> str:
    return subprocess.run([*map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def python(code: str, *arguments: object) -> str:
    return run(sys.executable, "-c", code, *arguments)


def saving(name: str, work: str, source: Input, ending: str, peers: dict[str, str], load: Any, **others: Any) -> Row:
    """Each contestant writes a new file beside the input, and gives its path."""

    def contestant(code: str, label: str) -> Work:
        def save(folder: Path) -> Path:
            output = folder / f"out-{label}.{ending}"
            python(code, *(["read", "-q", folder / FILE, "a", "-o"] if code == COMMAND else [folder / FILE]), output)
            return output

        return save

    def check(*paths: Path) -> None:
        # A picture's levels may be rounded either way.
        np.testing.assert_allclose(*map(load, paths), rtol=0, atol=1 if ending == "png" else 0)

    def clear(folder: Path) -> None:
        for path in folder.glob(f"out-*.{ending}"):
            path.unlink()

    contestants = {label: contestant(READ + code, label) for label, code in peers.items()}
    ours = contestant(COMMAND, "hyperslab")
    return Row(name, work, source, ours, contestants, through="command", check=check, before=clear, **others)


def load_picture(path: Path) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.open(path), "i2")


@cache
def example() -> Path:
    """The Rust program, from a release build of the present source."""
    run("cargo", "build", "-q", "--release", "--manifest-path", ROOT / "crates/hyperslab/Cargo.toml", "--examples")
    return ROOT / "target/release/examples/total"


def total(values: np.ndarray) -> int:
    return int(values.view("u4").sum(dtype="u4"))


ROWS = [
    Row(
        "start-python",
        "Start Python, import, open a file and read an element",
        SMALL,
        lambda folder: python("import sys, hyperslab; print(hyperslab.open(sys.argv[1])['a'][0, 0])", folder / FILE),
        {"h5py": lambda folder: python("import sys, h5py; print(h5py.File(sys.argv[1])['a'][0, 0])", folder / FILE)},
        Floor("Python and `import numpy`", lambda _: median_seconds(lambda: python("import numpy"))),
    ),
    Row(
        "start-command",
        "`hyperslab info` on a small file",
        SMALL,
        lambda folder: python(COMMAND, "info", folder / FILE),
        {
            "h5py": lambda folder: python(
                "import sys, h5py; h5py.File(sys.argv[1]).visititems(lambda _, a: print(a.shape))", folder / FILE
            )
        },
        through="command",
        check=lambda ours, shape: np.testing.assert_equal(ours.count(shape.strip()), 1),
    ),
    saving("save-npy", "48 MB of gzip chunks to NPY", MAP, "npy", {"h5py": "np.save(out, a)"}, np.load),
    saving(
        "save-csv",
        "A million numbers to CSV",
        one_array("gzip-columns", 100_000, 10, chunks=(10_000, 10), **GZIP),
        "csv",
        {
            "NumPy": "np.savetxt(out, a, '%.8g', ',')",
            "pandas": "import pandas; pandas.DataFrame(a).to_csv(out, header=False, index=False)",
        },
        lambda path: np.loadtxt(path, "f4", delimiter=","),
    ),
    saving("save-png", "3,000 x 4,000 numbers to PNG", MAP, "png", {"Pillow": PILLOW}, load_picture),
    Row(
        "rust-read",
        "A Rust program starts, reads 48 MB of gzip chunks and adds them up",
        MAP,
        lambda folder: int(run(example(), folder / FILE, "a")),
        {"h5py": lambda folder: total(h5py_array(folder)[...]), "hidefix": lambda folder: total(hidefix_all(folder))},
        inflate_and("the sum in memory", total),
        through="Rust",
    ),
]
