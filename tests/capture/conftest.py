import os

import pytest

from support.hooked import recording
from support.providers import Provider

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or its import goes online.


@pytest.fixture
def outside():
    """Turns the hooks on in this process."""
    with recording() as events:
        yield events


@pytest.fixture(scope="session")
def model_server():
    with Provider() as server:
        yield server


@pytest.fixture
def model(model_server):
    """One server for all tests, so that they can share clients, which are slow to make."""
    model_server.requests.clear()
    model_server.reply = "Thirty days."
    return model_server
