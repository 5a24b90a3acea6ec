"""Real torch in a venv, a conda env and a system Python, none of which runs gpubuild."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpubuild.base.cache import cached_folder
from support.repos import Repo, path_without, snapshot
from support.stubs import StubHost, make_wheel

PYTHON = "python{}.{}".format(*sys.version_info)
ORIGINS = "import sys, torch, demo._C; print(sys.base_prefix, torch.__file__, torch.ones(3).sum())"


def link_packages(cuda_host, site):
    """Give another interpreter the real torch, without installing gigabytes again."""
    site.mkdir(parents=True, exist_ok=True)
    for package in cuda_host.site_dirs[0].iterdir():
        if not (site / package.name).exists() and "setuptools" not in package.name:
            (site / package.name).symlink_to(package)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "demo", "plain", GPUBUILD_GPU="real")


def test_a_venv_found_on_path_is_inherited_and_not_written_to(repo, cuda_host):
    before = snapshot(cuda_host.prefix)
    repo.environ["PATH"] = os.pathsep.join([str(cuda_host.python.parent), os.environ["PATH"]])
    assert repo.prints(ORIGINS).endswith(f"{cuda_host.torch.folder}/__init__.py tensor(3.)")
    repo.ok("test")
    assert "torch" not in repo.env_packages()
    assert snapshot(cuda_host.prefix) == before


def test_an_active_conda_env(repo, cuda_host, cache_dir, missing_tool):
    tools = filter(None, map(shutil.which, ("micromamba", "mamba", "conda")))
    conda = next(tools, None) or missing_tool("no micromamba, mamba or conda")

    def create(folder):
        packages = ["--override-channels", "-c", "conda-forge", PYTHON.replace("on", "on=")]
        subprocess.run([conda, "create", "-qy", "-p", folder / "env", *packages], check=True)
        link_packages(cuda_host, folder / "env/lib" / PYTHON / "site-packages")

    prefix = (
        cached_folder(cache_dir, "test-hosts", f"conda-{cuda_host.prefix.name}", create) / "env"
    )
    before = snapshot(prefix)
    repo.environ["CONDA_PREFIX"] = str(prefix)
    torch = prefix / "lib" / PYTHON / "site-packages/torch/__init__.py"
    assert repo.prints(ORIGINS) == f"{prefix} {torch} tensor(3.)"
    repo.ok("test")
    assert snapshot(prefix) == before


@pytest.mark.exhaustive
def test_a_system_python_whose_torch_is_in_the_user_site(repo, cuda_host, tmp_path):
    with_headers = Path("/usr/include", PYTHON, "Python.h").exists()
    prefix = Path("/usr" if with_headers else sys.base_prefix)
    site = tmp_path / "home/lib" / PYTHON / "site-packages"
    link_packages(cuda_host, site)
    repo.environ |= {
        "GPUBUILD_HOST": str(prefix / "bin" / PYTHON),
        "PYTHONUSERBASE": str(tmp_path / "home"),
    }
    assert repo.prints(ORIGINS) == f"{prefix} {site}/torch/__init__.py tensor(3.)"
    repo.ok("test")


def test_an_activated_worktree_env_stands_for_its_host(plain, stub_host):
    plain.ok("build")
    del plain.environ["GPUBUILD_HOST"]
    assert "up to date" in plain.ok("build", VIRTUAL_ENV=plain.folder / ".gpubuild/env")


def test_with_no_torch_anywhere_one_is_installed_only_if_the_settings_ask(plain, wheels, tmp_path):
    bare = StubHost(tmp_path / "bare", torch=None)
    assert "has no torch" in plain.fails("build", GPUBUILD_HOST=bare.python)
    make_wheel(wheels, "torch", "2.6.0")
    del plain.environ["GPUBUILD_HOST"], plain.environ["PIP_NO_INDEX"]
    plain.environ["PATH"] = path_without(tmp_path / "bin", "python")
    assert "found no Python that has torch" in plain.fails("build")
    plain.environ["GPUBUILD_TORCH"] = "--no-index torch==2.6.0"
    assert "installing torch==2.6.0 once" in plain.ok("build")
    plain.ok("clean")
    assert "installing torch" not in plain.ok("build")
    assert plain.prints("import torch; print(torch.__file__)").startswith(str(tmp_path / "cache"))
