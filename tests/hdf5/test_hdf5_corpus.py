"""Files that others wrote."""

import json
import subprocess
import sys

import netCDF4
import pytest
import score_hdf5
from hdf5.checks import assert_file_reads_like_h5py, assert_view_is_like_netcdf4

# h5py gives big-endian sequences with their bytes swapped.
MISREAD_BY_H5PY = {"/VariableLengthDatasetFloatComplex", "/vlunicode_big", "vlen_uint64"}
# netCDF-C leaves its buffer as it was where a variable has no fill value and was never written.
MISREAD_BY_NETCDF_C = {"f03tst_open_mem.nc"}
# These lack sources, for which h5py gives fill values.
INCOMPLETE = {"scigolib+hdf5/vds-eiger.h5", "scigolib+hdf5/vds-percival-unlim-maxmin.h5"}


def test_values_equal_those_of_h5py(corpus):
    line = [sys.executable, score_hdf5.__file__, corpus / "hdf5", "--json", "--failures"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    score, misses = json.loads(done.stdout), [line.split("\t") for line in done.stderr.splitlines() if "\t" in line]
    assert score["equal"] >= 0.999 * score["datasets"]
    for outcome, kind, file, path, name, detail in misses:
        # The scorer cannot name a member whose name is not UTF-8.
        is_explained = (name or path) in MISREAD_BY_H5PY or (kind == "listing" and "\\x" in detail)
        assert is_explained or file in INCOMPLETE or (outcome == "refused" and "not supported" in detail)


@pytest.mark.parametrize("file", sorted(INCOMPLETE))
def test_incomplete_files_can_be_read_as_h5py_does(corpus, file):
    assert_file_reads_like_h5py(corpus / "hdf5" / file, allow_incomplete=True)


def opens(path):
    try:
        netCDF4.Dataset(path).close()
    except (OSError, TypeError):
        return False
    return True


@pytest.mark.filterwarnings("ignore:.*unsupported")
def test_views_equal_those_of_netcdf4(corpus):
    paths = [path for path in sorted((corpus / "hdf5").rglob("*.nc*")) if path.name not in MISREAD_BY_NETCDF_C]
    assert sum(assert_view_is_like_netcdf4(path) for path in paths if opens(path)) > 1000
