"""Fixtures for the Zarr tests."""

import warnings

import numpy as np
import pytest
import zarr

NUMBERS = ["?", "i1", "u1", "<i2", ">u2", "<i4", ">i4", "<i8", "<u8", "<f2", "<f4", ">f4", "<f8", ">f8", "<c8", ">c16"]
OTHERS = ["S5", "<U3", "V3", "<M8[ns]", "<m8[10s]", "T", [("a", "<i2"), ("b", [("c", "<f4"), ("d", "S2")])]]


@pytest.fixture(autouse=True)
def _no_remarks_on_the_specification():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", zarr.errors.UnstableSpecificationWarning)
        warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
        yield


@pytest.fixture(scope="session")
def random_values():
    """`random_values(rng, shape)` gives an array of any type that Zarr has."""

    def make(rng, shape):
        dtype = np.dtype([*NUMBERS, *OTHERS][rng.integers(len(NUMBERS) + len(OTHERS))])
        numbers = np.asarray(rng.integers(-100, 100, shape))
        if dtype.kind == "T":
            return np.array(["é" * (n % 3) + str(n) for n in numbers.flat], dtype).reshape(shape)
        if dtype.kind == "V":
            return rng.integers(1, 100, numbers.size * dtype.itemsize, "u1").view(dtype).reshape(shape)
        return numbers.astype(dtype)

    return make


@pytest.fixture(scope="session")
def assert_same():
    """`assert_same(found, expected)` compares values and types, whatever the byte order and the container of text."""

    def check(found, expected):
        found, expected = np.asarray(found), np.asarray(expected)
        assert found.shape == expected.shape
        if expected.dtype.kind in "OTUS":
            assert found.tolist() == expected.tolist()
        else:
            assert found.dtype.newbyteorder("=") == expected.dtype.newbyteorder("=")
            assert found.astype(expected.dtype).tobytes() == expected.tobytes()

    return check
