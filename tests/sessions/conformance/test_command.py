import getpass
import os
import socket

import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.mock.gpus import uuid_of
from gpubuild.mock.profiles import profiles_named
from gpubuild.sessions.conformance import session
from support.repos import Repo


def test_with_no_gpu_it_says_so_and_fails(tmp_path):
    repo = Repo(tmp_path / "project", "pure")
    assert "no NVIDIA GPU is visible" in repo.fails("conformance", CUDA_VISIBLE_DEVICES="")
    assert "the parts are kernels, " in repo.fails("conformance", "kernel")
    assert not list(repo.folder.glob("conformance.*"))


def test_two_profiles_differ_where_their_cards_do(
    tmp_path, cuda_host, toolkit, cache_dir, monkeypatch
):
    """A mock t4 stands in for the GPU."""
    environ = os.environ | {"GPUBUILD_HOST": str(cuda_host.python)}
    t4 = session.on_mock(environ, *profiles_named(["t4"]), cuda_host, toolkit, cache_dir)
    ask = session.ask

    def ask_the_t4_for_the_gpu(side, *rest):
        return ask(side if side.is_mock else session.replace(side, environ=t4), *rest)

    monkeypatch.setattr(session, "ask", ask_the_t4_for_the_gpu)
    monkeypatch.setattr(session, "visible_gpus", lambda _: [Gpu(uuid_of(0), "T4", (7, 5), None)])

    def compare(profile, against=None):
        request = session.Request(["device", "launches"], profile, against, tmp_path, None)
        session.conformance(request, tmp_path, environ)

    with pytest.raises(GpubuildError, match="differs from the T4"):
        compare("a100")
    table, record = (tmp_path / f"conformance.{suffix}" for suffix in ("md", "json"))
    for row in [
        "`device/attributes: cudaDevAttrMultiProcessorCount` | `40` | `108` |  | **new**",
        "allow_shared(idle, 101376)` | `cudaErrorInvalidValue` | `cudaSuccess` |  | **new**",
    ]:
        assert row in table.read_text()
    assert "WarpSize" not in table.read_text()
    assert '"device/attributes: cudaDevAttrWarpSize": "32"' in record.read_text()
    for private in (uuid_of(0), socket.gethostname(), getpass.getuser(), " /", "`/", '"/', "Pci"):
        assert private not in table.read_text() + record.read_text()

    compare(None, against=record)
    assert "Nothing differs." in table.read_text()
