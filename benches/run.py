"""Times hyperslab beside its peers, checks that all results are equal, and prints Markdown tables.

    python benches/run.py                               every case, peer and setting
    python benches/run.py sum split --peers fastest     two cases, against the peers that can win them
    python benches/run.py --scale 0.05 --repeat 1       a quick check on small inputs
    python benches/run.py --wide 'text-*'               rows of the wide table; all of them if none is named

Needs Python 3.11 or later, Rust, a C compiler, and about 12 GB of disk at scale 1. The peers and the inputs are kept
for the next run. The exit status is 1 if hyperslab fails a case or any result differs; a missed goal is only reported.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tools"))

from environments import NAMES, ROOT, Environments, SetupError


def absolute(text: str) -> Path:
    return Path(text).absolute()  # resolving would follow an interpreter's link out of its environment


def interpreter(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if name not in NAMES or not Path(path).is_file():
        raise argparse.ArgumentTypeError(f"expected {'|'.join(NAMES)}=PYTHON, with a PYTHON that exists")
    return name, absolute(path)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="run.py", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="default: all")
    add("--wide", action="store_true", help="time the rows of the wide table instead; CASE may then be a glob")
    add("--list", action="store_true", help="name the cases and stop")
    add("--work", type=absolute, default=ROOT / "target/bench", metavar="DIR", help="default: target/bench")
    add("--data", type=absolute, metavar="DIR", help="where the inputs are kept; default: data under --work")
    add("--seed", type=int, default=0)
    add("--scale", type=float, default=1.0, help="multiplies the size of every input")
    add("--repeat", type=int, default=3, help="runs of hyperslab and of each peer setting within 1.5x of the best")
    add("--peers", choices=("all", "fastest"), default="all", help="fastest leaves out those known to be far slower")
    add("--only-ours", action="store_true", help="no peers and no limits; results are still checked")
    add("--json", type=absolute, metavar="FILE", help="also write every measurement here")
    add("--python", type=interpreter, action="append", default=[], metavar="ENV=PYTHON", help="use it as it is")
    add("--source-tree", action="store_true", help="import hyperslab from python/ instead of building a wheel")
    options = parser.parse_args()
    if options.seed < 0 or options.repeat < 1 or not 0.005 <= options.scale <= 1000:
        parser.error("--seed must be 0 or more, --repeat 1 or more, and --scale between 0.005 and 1000")
    options.data = options.data or options.work / "data"
    return options


def main() -> None:
    """Hands over to the runner, which needs NumPy and so runs in the main environment."""
    options = parse_options()
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("the benchmark needs Python 3.11 or later")
    try:
        python = Environments(options.work, dict(options.python)).python("main")
    except SetupError as error:
        sys.exit(str(error))
    os.execv(python, [str(python), str(ROOT / "benches/runner.py"), *sys.argv[1:]])


if __name__ == "__main__":
    main()
