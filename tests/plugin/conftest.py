import pytest

from support.pytest_project import PytestProject


@pytest.fixture
def project(tmp_path):
    return PytestProject(tmp_path)
