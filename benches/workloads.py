"""The inputs: their sizes at each scale, and a cache of them that is filled by the generators in tools/."""

from __future__ import annotations

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from environments import ROOT, Environments, call, note

WARM_UP_SCALE = 0.005


@dataclass(frozen=True)
class Inputs:
    root: Path
    seed: int
    scale: float

    @property
    def folder(self) -> Path:
        return self.root / f"seed{self.seed}-scale{self.scale:g}"

    @property
    def warm_up(self) -> Inputs:
        """Tiny inputs in other files. Their seed differs, so they are separate even at the smallest scale."""
        return Inputs(self.root, self.seed + 1, WARM_UP_SCALE)

    @property
    def granule_mb(self) -> float:
        return 600 * self.scale

    @property
    def nav(self) -> tuple[int, int]:
        return max(round(125 * self.scale), 2), 128

    @property
    def strax_mb(self) -> float:
        return max(1000 * self.scale, 20)

    @property
    def chunk_mb(self) -> dict[str, int]:
        """Chunks shrink with a small store, so that there is still something to split and to merge."""
        shrink = min(self.scale, 1)
        return {"large": max(round(200 * shrink), 10), "medium": max(round(20 * shrink), 4), "small": 2}

    def recipe(self, workload: str, out: Path) -> tuple[str, str, list[object]]:
        """The environment, the generator and its arguments."""
        if workload in ("atl03", "cube"):
            name = "atl03.h5" if workload == "atl03" else "cube.nc"
            return "main", "make_granules.py", [workload, out / name, "--mb", self.granule_mb]
        if workload.startswith("strax-"):
            _, compressor, size = workload.split("-")
            sizes = ["--mb", self.strax_mb, "--chunk-mb", self.chunk_mb[size]]
            return "strax", "make_strax.py", [out, "--compressor", compressor, *sizes]
        layouts: dict[str, list[object]] = {
            "scan": ["raw"],
            "group": ["group", "--files", 64, "--frame-header", 13, "--frame-footer", 3],
            "mib": ["mib", "--frames-per-file", 1],
        }
        return "main", "make_frames.py", [*layouts[workload], out, "--nav", ",".join(map(str, self.nav))]

    def generate(self, workload: str, environments: Environments, variables: dict[str, str]) -> None:
        """Makes the workload unless it is there. It gets its name only when it is complete."""
        if (self.folder / workload).exists():
            return
        note(f"generating {self.folder / workload}")
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as staging:
            out = Path(staging, workload)
            out.mkdir()
            environment, script, arguments = self.recipe(workload, out)
            command = [ROOT / "tools" / script, *arguments, "--seed", self.seed]
            call(environments.python(environment), *map(str, command), env=variables)
            shutil.move(out, self.folder / workload)

    def fill_page_cache(self, workload: str) -> None:
        buffer = bytearray(1 << 20)
        for path in files_in(self.folder / workload):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))
