import pytest


@pytest.fixture(autouse=True)
def empty_store(own_state):
    """Each test has its own rule sets."""
