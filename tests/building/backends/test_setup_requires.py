import pytest

from gpubuild.building.backends.setup_requires import asks_for_nothing
from gpubuild.building.sources.project import read_project
from gpubuild.machine.requirements.installed import Installed
from support.stubs import add_package, make_wheel

PLAIN = "from setuptools import setup\nsetup(name='demo')"
IN_TREE = "[build-system]\nbuild-backend = 'setuptools.build_meta'\nbackend-path = ['.']"


@pytest.mark.parametrize(
    ("files", "setuptools", "is_sure"),
    [
        ({"setup.py": PLAIN}, "80.0", True),
        ({"setup.py": "import setuptools\nsetuptools.setup()"}, "80.0", True),
        ({"setup.py": PLAIN}, "65.5", False),
        ({"setup.py": PLAIN.replace("name=", "setup_requires=")}, "80.0", False),
        ({"setup.py": PLAIN.replace("name='demo'", "**options")}, "80.0", False),
        ({"setup.py": PLAIN.replace("setuptools", "skbuild")}, "80.0", False),
        ({"setup.py": "import helpers\nhelpers.main()"}, "80.0", False),
        ({"setup.py": "print 'old'"}, "80.0", False),
        ({"setup.py": PLAIN, "setup.cfg": "[options]\nsetup_requires = a"}, "80.0", False),
        ({"setup.py": PLAIN, "pyproject.toml": IN_TREE}, "80.0", False),
    ],
)
def test_the_backend_is_asked_unless_its_answer_is_certain(tmp_path, files, setuptools, is_sure):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    add_package(tmp_path / ".site", "setuptools", setuptools)
    assert asks_for_nothing(read_project(tmp_path), Installed([tmp_path / ".site"], {})) == is_sure


def test_what_setup_py_requires_is_installed(plain, wheels):
    make_wheel(wheels, "generator", "1.0")
    plain.replace("setup.py", "setup(", "setup(setup_requires=['generator'],")
    plain.ok("build")
    assert plain.env_packages()["generator"] == "1.0"
