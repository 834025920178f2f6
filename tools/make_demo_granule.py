"""Writes the small ATL03-like file that is embedded in `hyperslab demo`. The values are invented.

python tools/make_demo_granule.py crates/cli/src/demo/granule.h5
"""

import sys

import h5py
import numpy as np
from make_granules import HEIGHTS, PACKED, label, photon_run

PHOTONS = 2000


def main() -> None:
    photons = photon_run(np.random.default_rng(0), 0, PHOTONS)
    photons["lat_ph"] = np.linspace(59.5, 61.5, PHOTONS).round(3)
    with h5py.File(sys.argv[1], "w", libver="v110") as file:
        label(file, title="Invented photon heights along one beam")
        for name in ("delta_time", "h_ph", "lat_ph"):
            dtype, units = HEIGHTS[name]
            column = file.create_dataset(f"gt1l/heights/{name}", data=photons[name], dtype=dtype, chunks=500, **PACKED)
            label(column, units=units)


if __name__ == "__main__":
    main()
