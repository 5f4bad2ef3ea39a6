import pytest

from support.project import ProjectFolder


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    return ProjectFolder(root)
