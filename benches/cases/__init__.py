"""Every case by name. Each program is imported inside its function: no environment has all, and memory is measured."""

from cases import frames, hdf5, strax_stores, zarr_output

CASES = {case.name: case for family in (hdf5, zarr_output, frames, strax_stores) for case in family.CASES}
