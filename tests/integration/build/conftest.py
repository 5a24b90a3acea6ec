import base64
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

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


@pytest.fixture
def index(tmp_path):
    """A private index on loopback. It serves `folder`, and lists in `asked` each path fetched."""
    folder, asked = tmp_path / "index", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:hunter2').decode()}":
                return self.send_error(401)
            asked.append(self.path)
            return super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        server.folder, server.asked = folder, asked
        server.url = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()
