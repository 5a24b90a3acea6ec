"""A matrix of two stub torches, and a project that tells which one it was built for."""

import sysconfig
import zipfile

from support.repos import Repo
from support.stubs import make_wheel

_TEST = """
import ctypes, torch, demo._C

def test_built_for_it():
    built = ctypes.c_int.in_dll(ctypes.CDLL(demo._C.__file__), "torch_major")
    assert built.value == int(torch.__version__[0])
"""


def make_torch(folder, version):
    """It lends its host the setuptools and pytest of these tests."""
    with zipfile.ZipFile(make_wheel(folder, "torch", version), "a") as wheel:
        wheel.writestr("tools.pth", sysconfig.get_path("purelib"))


def matrix_variables(folder):
    for version in ("1.0", "2.0"):
        make_torch(folder / "wheels", version)
    return {
        "GPUBUILD_CACHE_DIR": folder / "cache",
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": folder / "wheels",
    }


def matrix_repo(folder, **variables):
    repo = Repo(folder, "plain", **variables)
    repo.append("pyproject.toml", '\n[tool.gpubuild]\nmatrix = ["torch==1.0", "torch==2.0"]\n')
    repo.write("noxfile.py", "import gpubuild\ngpubuild.register()")
    define = "import torch; os.environ['CFLAGS'] = '-DMAJOR=' + torch.__version__[0]"
    repo.replace("setup.py", "setup(", f"{define}\nsetup(")
    repo.append("csrc/module.c", "\nint torch_major = MAJOR;\n")
    repo.write("tests/test_value.py", _TEST)
    return repo
