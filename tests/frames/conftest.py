"""Fixtures for the tests that need LiberTEM."""

import pytest


@pytest.fixture(scope="session")
def context():
    from libertem.api import Context

    with Context.make_with("inline") as context:
        yield context
