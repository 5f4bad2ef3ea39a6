import pytest

from support.depot import read
from support.providers import Provider


@pytest.fixture
def model(project):
    with Provider(read) as provider:
        project.env |= provider.env
        yield provider
