import pytest

from support.repos import Repo
from support.stubs import StubHost


@pytest.fixture
def stub_host(tmp_path):
    return StubHost(tmp_path / "host")


@pytest.fixture
def wheels(tmp_path):
    (tmp_path / "wheels").mkdir()
    return tmp_path / "wheels"


@pytest.fixture
def plain(tmp_path, stub_host, wheels):
    """A C extension on a stub host, with no index but `wheels`, in a folder with an odd name."""
    return Repo(
        tmp_path / "my repo (ü)" / "demo",
        "plain",
        stub_host.python,
        GPUBUILD_CACHE_DIR=tmp_path / "cache",
        CCACHE_DIR=tmp_path / "ccache",
        PIP_NO_INDEX=1,
        PIP_FIND_LINKS=wheels,
    )
