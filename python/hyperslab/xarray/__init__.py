"""xarray's `engine="hyperslab"`, for `open_dataset`, `open_datatree`, `open_groups` and `open_mfdataset`."""

from ._engine import Engine

__all__ = ["Engine"]
