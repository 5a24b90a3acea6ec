"""Real hosts and toolkits, made once and kept in gpubuild's cache between runs."""

import os
from pathlib import Path

import pytest

from gpubuild.config import load_settings
from gpubuild.env.overlay import Overlay
from gpubuild.env.packages import Packages
from gpubuild.env.requirement_files import Requirements, parse_requirement
from gpubuild.host.discovery import find_host
from gpubuild.host.shared import shared_host
from gpubuild.host.toolkit import find_toolkit

CUDA_TORCH = "torch==2.14.1"


@pytest.fixture(scope="session")
def cache_dir():
    return load_settings(Path(__file__).parent, os.environ).cache_dir


@pytest.fixture(scope="session")
def cuda_host(cache_dir):
    python = shared_host(CUDA_TORCH, cache_dir, os.environ)
    settings = load_settings(Path(__file__).parent, {"GPUBUILD_HOST": str(python)})
    return find_host(settings, os.environ)


@pytest.fixture(scope="session")
def toolkit(cuda_host, cache_dir):
    return find_toolkit(cuda_host, cache_dir, os.environ)


@pytest.fixture(scope="session")
def env_python(cuda_host, cache_dir, tmp_path_factory):
    """The Python of an env on the CUDA host, with pytest, xdist and NumPy."""
    folder = tmp_path_factory.mktemp("overlay")
    overlay = Overlay(folder / "env", cuda_host)
    overlay.ensure(cache_dir, os.environ)
    wanted = [parse_requirement(name, "the tests") for name in ("pytest", "pytest-xdist", "numpy")]
    settings = load_settings(Path(__file__).parent, os.environ)
    Packages(overlay, settings, os.environ, folder / "pip.log").require(
        "tests", Requirements(wanted)
    )
    return overlay.python
