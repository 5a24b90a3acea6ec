"""From setuptools 80, `setup.py develop` starts a second pip, whose build cannot see torch."""

from importlib import metadata

from packaging.version import Version

SETUP = """
import torch
from setuptools import Extension, setup
from setuptools.command.develop import develop

class Legacy(develop):
    def run(self):
        raise SystemExit("develop was run")

setup(
    name="demo",
    version=torch.__version__,
    packages=["demo"],
    ext_modules=[
        Extension("demo._C", ["csrc/module.c"], define_macros=[("SCALE", "1"), ("OFFSET", "0")])
    ],
    cmdclass={"develop": Legacy},
)
"""


def test_it_is_installed_editable_without_the_develop_command(plain):
    assert Version(metadata.version("setuptools")) >= Version("80")
    (plain.folder / "pyproject.toml").unlink()
    plain.write("setup.py", SETUP)
    assert plain.prints("import demo._C; print(demo._C.__file__)").startswith(str(plain.folder))
    assert plain.env_packages() == {"demo": "2.9.0"}
