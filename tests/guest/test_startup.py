"""These fail when Python moves one of the internals that the env's start-up relies on."""

import py_compile
import subprocess
import sys
from importlib.util import cache_from_source
from pathlib import Path
from py_compile import PycInvalidationMode

import pytest

from gpubuild.guest import startup
from support.stubs import add_package


@pytest.fixture
def prints(tmp_path):
    """Runs code beside a lone copy of the module, in a Python that can import nothing of ours."""
    (tmp_path / "env").mkdir()
    (tmp_path / "env/startup.py").write_bytes(Path(startup.__file__).read_bytes())

    def run(code):
        command = [sys.executable, "-E", "-S", "-c", f"import startup, sys\n{code}"]
        return subprocess.check_output(command, cwd=tmp_path / "env", text=True).split()

    return run


def test_the_hosts_copy_of_the_project_loses_its_metadata_and_its_pth_file(tmp_path, prints):
    host = tmp_path / "host"
    for site, name in ((tmp_path / "env", "demo"), (host, "demo"), (host, "other")):
        add_package(site, name, "1.0")
    (tmp_path / "env/demo-1.0.dist-info/INSTALLER").write_text("gpubuild\n")
    (host / "demo-1.0.dist-info/RECORD").write_text("demo.pth,,\n")
    for name in ("demo", "other"):
        (host / f"{name}.pth").write_text(f"import sys; print('{name}.pth')\n")
    code = f"""
startup._add_host([{str(host)!r}])
from importlib.metadata import distributions
print(*(found.name for found in distributions(path=[{str(host)!r}])))
"""
    assert prints(code) == ["other.pth", "other"]


def test_the_hosts_bytecode_is_read_and_none_is_written_there(tmp_path, prints, monkeypatch):
    monkeypatch.setattr(sys, "pycache_prefix", None)
    host = tmp_path / "host"
    host.mkdir()
    (host / "old.py").write_text("print('bytecode')")
    compiled = cache_from_source(host / "old.py")
    py_compile.compile(
        host / "old.py", compiled, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH
    )
    for name in ("old", "new"):
        (host / f"{name}.py").write_text("print('source')")
    code = f"""
sys.prefix = {str(tmp_path / "env")!r}
startup._keep_bytecode_in_env()
sys.path.append({str(host)!r})
import old, new
"""
    assert prints(code) == ["bytecode", "source"]
    assert list(host.rglob("*.pyc")) == [Path(compiled)]
