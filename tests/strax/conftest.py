"""Fixtures for the tests that have strax as their oracle."""

import make_strax
import pytest
from strax_oracle import save, spaced


@pytest.fixture
def store(tmp_path):
    """Three chunks of 20 rows, in `tmp_path / "data"`."""
    rows = spaced(60)
    return save(tmp_path / "data", rows[:20], rows[20:40], rows[40:])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def records(tmp_path_factory):
    """24 MB of realistic raw records in two chunks, each of which is streamed or has several segments. Read only."""
    return make_strax.make(tmp_path_factory.mktemp("records"), mb=24, chunk_mb=20)
