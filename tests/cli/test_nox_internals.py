import subprocess

import pytest

from support.repos import TOOLS

NOXFILE = """
import nox
from gpubuild.cli.nox_internals import is_install_only, is_parallel_worker

def ask(session):
    print("told", is_install_only(session), is_parallel_worker(session))

for name in ("one", "two"):
    nox.session(name=name, venv_backend="none", allow_parallel=True)(ask)
"""


@pytest.mark.parametrize(
    ("options", "told"),
    [([], "False False"), (["--install-only"], "True False"), (["--parallel=2"], "False True")],
)
def test_nox_still_tells_its_options(tmp_path, options, told):
    (tmp_path / "noxfile.py").write_text(NOXFILE)
    said = subprocess.check_output(
        [TOOLS / "nox", *options], cwd=tmp_path, stderr=subprocess.STDOUT, text=True
    )
    assert said.count(f"told {told}") == 2, said
