import pytest

from support.pytest_project import PytestProject


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr("gpubuild.devices.leases.MACHINE_FOLDER", tmp_path / "leases")
    return PytestProject(tmp_path)
