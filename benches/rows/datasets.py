"""xarray with our engine, beside its own two."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rows import Floor, Input, Row
from rows._arrays import field, median_seconds


def write_dataset(path: Path, random: np.random.Generator, variables: int, days: range, grid: tuple[int, int]) -> None:
    import xarray as xr

    coordinates = {"time": np.datetime64("2020-01-01", "ns") + np.array(days, "m8[D]")}
    coordinates |= {"lat": np.linspace(-90, 90, grid[0]), "lon": np.linspace(0, 359, grid[1])}
    attrs = {"units": "K", "long_name": "temperature", "valid_range": [200.0, 400.0]}
    data = {f"v{n}": (list(coordinates), field(random, len(days), *grid), attrs) for n in range(variables)}
    encoding = {name: {"zlib": True, "shuffle": True, "chunksizes": (1, *grid)} for name in data}
    xr.Dataset(data, coordinates).to_netcdf(path, engine="netcdf4", encoding=encoding)


def write_wide(folder: Path, scale: float, random: np.random.Generator) -> None:
    write_dataset(folder / "0.nc", random, round(200 * scale), range(2), (10, 10))


def write_cube(folder: Path, scale: float, random: np.random.Generator) -> None:
    write_dataset(folder / "0.nc", random, 3, range(round(60 * scale)), (180, 360))


def write_days(folder: Path, scale: float, random: np.random.Generator) -> None:
    for day in range(round(24 * scale)):
        write_dataset(folder / f"{day}.nc", random, 3, range(day, day + 1), (180, 360))


def opened(folder: Path, engine: Any) -> Any:
    import xarray as xr

    return xr.open_dataset(folder / "0.nc", engine=engine)


def loaded(folder: Path, engine: Any) -> Any:
    return opened(folder, engine).load()


def picked(folder: Path, engine: Any) -> Any:
    return opened(folder, engine).isel(time=slice(None, None, 2), lat=[3, 90, 17], lon=slice(100, 200)).load()


def joined(folder: Path, engine: Any) -> Any:
    import xarray as xr

    return xr.open_mfdataset(sorted(folder.iterdir()), engine=engine).load()


@cache
def undecoded(path: str) -> Any:
    import xarray as xr

    return xr.load_dataset(path, engine="netcdf4", decode_cf=False)


def xarray_alone(work: Callable[[Path, Any], Any], folder: Path) -> float:
    """The same work with an engine that has every undecoded variable in memory."""
    import xarray as xr

    class Store(xr.backends.AbstractDataStore):
        def __init__(self, path: Any) -> None:
            self.dataset = undecoded(str(path))

        def load(self) -> tuple[Any, Any]:
            return self.dataset.variables, self.dataset.attrs

    class InMemory(xr.backends.BackendEntrypoint):
        def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> Any:
            return xr.backends.StoreBackendEntrypoint().open_dataset(Store(filename_or_obj))

    return median_seconds(lambda: work(folder, InMemory))


def identical(ours: Any, theirs: Any) -> None:
    import xarray as xr

    xr.testing.assert_identical(ours, theirs)


def row(name: str, work: str, source: Input, function: Callable[[Path, Any], Any]) -> Row:
    peers = {engine: partial(function, engine=engine) for engine in ("netcdf4", "h5netcdf")}
    floor = Floor("xarray, with the file in memory", partial(xarray_alone, function))
    return Row(name, work, source, partial(function, engine="hyperslab"), peers, floor, "xarray", identical)


CUBE = Input("xarray-cube", write_cube)
ROWS = [
    row("xarray-open", "Open a file of 200 variables", Input("xarray-wide", write_wide), opened),
    row("xarray-load", "Open and load three variables, 47 MB", CUBE, loaded),
    row("xarray-isel", "Open, `isel` with a step and a list, and load", CUBE, picked),
    row("xarray-many", "`open_mfdataset` of 24 files, and load", Input("xarray-days", write_days), joined),
]
