"""Builds the fuzz targets, writes their seeds, and runs each for some minutes of CPU time. For Linux.

    python fuzz/run.py                      every target for ten minutes
    python fuzz/run.py hdf5 --minutes 60    one target for longer

It needs cargo-fuzz, and a Python with hyperslab and the packages that its tests need. Inputs that fail are kept in
fuzz/artifacts, and what libFuzzer said of them in fuzz/logs.
"""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The most bytes of an input, by target. One frame of an EMPAD has 65 KiB.
TARGETS = {"hdf5": 48_000, "zarr": 8000, "codecs": 4000, "frames": 70_000, "strax": 6000, "netcdf3": 4000, "text": 1000}
ADDRESS_SPACE = 4 << 30


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, minutes: float) -> bool:
    """Runs a target until its time is up or an input fails, and prints what it did."""
    artifacts, log = HERE / "artifacts" / target, HERE / "logs" / f"{target}.log"
    for folder in (artifacts, log.parent):
        folder.mkdir(parents=True, exist_ok=True)
    line = [next(HERE.glob(f"target/*/release/{target}")), HERE / "corpus" / target, f"-artifact_prefix={artifacts}/"]
    # The targets time themselves by the CPU, so libFuzzer's clock need only catch one that waits for ever.
    line += [f"-max_len={TARGETS[target]}", "-timeout=600", "-report_slow_units=600", "-print_final_stats=1"]
    with log.open("w") as output, subprocess.Popen(line, stderr=output) as fuzzer:
        resource.prlimit(fuzzer.pid, resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
        spent = 0.0
        while fuzzer.poll() is None:
            if (spent := cpu_seconds(fuzzer.pid)) >= 60 * minutes:
                fuzzer.send_signal(signal.SIGUSR1)
            time.sleep(0.5)
    inputs = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    outcome = f"FAILED, see {log}" if fuzzer.returncode else "clean"
    print(f"{target:8} {spent / 60:5.1f} CPU minutes {sum(map(int, inputs)):11} inputs  {outcome}", flush=True)
    return not fuzzer.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many targets run at once")
    parser.add_argument("--no-build", action="store_true", help="use the programs and the corpus as they are")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    if not options.no_build:
        # Dependencies are fuzzed in the versions that are shipped.
        (HERE / "Cargo.lock").write_bytes((HERE.parent / "Cargo.lock").read_bytes())
        subprocess.run(["cargo", "fuzz", "build", "--sanitizer=none", "--codegen-units=8"], cwd=HERE.parent, check=True)
        subprocess.run([sys.executable, HERE / "seeds.py"], check=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, options.minutes), options.targets))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
