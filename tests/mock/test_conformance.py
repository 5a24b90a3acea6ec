"""The suite that also runs on real GPUs."""

from support.paths import TOP
from support.repos import Repo

CONFORMANCE = TOP / "conformance"


def test_all_of_it_passes_on_the_mock_with_every_check_on(tmp_path, cuda_host):
    repo = Repo(tmp_path / "conformance", CONFORMANCE, cuda_host.python)
    repo.ok("test_mock", "--", "-n0")
    assert {outcome for outcome, _ in repo.junit().values()} == {"passed"}
