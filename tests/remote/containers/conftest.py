import pytest

from support.containers import Podman
from support.repos import Repo
from support.stubs import StubHost


@pytest.fixture(scope="session")
def podman(tmp_path_factory, missing_tool):
    engine = Podman(tmp_path_factory.mktemp("p"), missing_tool)
    yield engine
    engine.remove_all()


@pytest.fixture(scope="session")
def stub_host(tmp_path_factory):
    return StubHost(tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="session")
def in_image(podman, stub_host, tmp_path_factory):
    cache = {"GPUBUILD_CACHE_DIR": tmp_path_factory.mktemp("cache")}
    return podman.python_image(stub_host.python) | cache


@pytest.fixture
def repo_of(tmp_path, podman, in_image):
    """Makes a repo that uses the image. No test may leave a container."""
    yield lambda project: Repo(tmp_path / "my repo", project, **in_image)
    left = podman.containers()
    podman.remove_all()
    assert left == []


@pytest.fixture
def repo(repo_of):
    return repo_of("pure")
