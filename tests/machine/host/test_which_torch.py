"""Builds and tests get the very torch that the host imports, whatever others are within reach."""

import subprocess

import pytest

from support.stubs import add_package, make_wheel

WHERE = "import torch; print(torch.__file__)"


def on_host(repo, host):
    command = [host.python, "-c", WHERE]
    return subprocess.check_output(command, env=repo.environ, text=True).strip()


@pytest.mark.parametrize("build_requires", [[], ["setuptools", "torch==2.6.0", "helper"]])
def test_setup_py_imports_the_hosts_torch(plain, wheels, stub_host, build_requires):
    make_wheel(wheels, "torch", "2.6.0")
    make_wheel(wheels, "helper", "1.0")
    check = f"import os, torch; assert torch.__file__ == {on_host(plain, stub_host)!r}"
    plain.replace("setup.py", "import os", check)
    if build_requires:
        plain.append("pyproject.toml", f"\n[build-system]\nrequires = {build_requires}\n")
    plain.ok("build")
    assert set(plain.env_packages()) == {"demo", *build_requires[2:]}


def test_nox_does_not_hand_the_install_to_uv(plain, wheels, tmp_path):
    uv = tmp_path / "bin" / "uv"
    uv.parent.mkdir()
    uv.write_text('#!/bin/sh\necho "$@" >> "$0.calls"\necho \'{"version": "0.9.0"}\'\n')
    uv.chmod(0o755)
    make_wheel(wheels, "torch", "2.10.0")
    make_wheel(wheels, "user", "1.0", ["torch"])
    plain.write("requirements.txt", "user")
    plain.write("noxfile.py", "import gpubuild\ngpubuild.register()")
    options = ["--default-venv-backend=uv", "--install-only", "-s", "test"]
    plain.ok(*options, tool="nox", PATH=f"{uv.parent}:{plain.environ['PATH']}")
    assert set(plain.env_packages()) == {"user", "demo"}
    assert not (plain.folder / ".gpubuild/reports").exists()
    calls = uv.with_suffix(".calls")
    assert not calls.exists() or all("version" in call for call in calls.read_text().splitlines())


def test_a_venv_made_from_the_host_is_no_host_but_the_env_sees_all_of_it(
    plain, stub_host, tmp_path
):
    nested = tmp_path / "nested"
    options = ["--system-site-packages", "--without-pip"]
    subprocess.run([stub_host.python, "-m", "venv", *options, nested], check=True)
    del plain.environ["GPUBUILD_HOST"]
    plain.environ["PATH"] = f"{nested}/bin:{stub_host.python.parent}:{plain.environ['PATH']}"
    add_package(tmp_path / "elsewhere", "by_pth", "1.0")
    (stub_host.site / "more.pth").write_text(str(tmp_path / "elsewhere"))
    assert plain.prints(f"import by_pth; {WHERE}") == on_host(plain, stub_host)


@pytest.mark.parametrize("sees_user_site", [False, True])
def test_a_second_torch_in_the_user_site_changes_nothing(
    plain, stub_host, tmp_path, sees_user_site
):
    user_site = tmp_path / "home/.local" / stub_host.site.relative_to(stub_host.folder)
    add_package(user_site, "torch", "1.0")
    add_package(user_site, "users_own", "1.0")
    plain.environ["HOME"] = str(tmp_path / "home")
    if sees_user_site:
        config = stub_host.folder / "pyvenv.cfg"
        config.write_text(config.read_text().replace("packages = false", "packages = true"))
    found = "import importlib.util as u; print(bool(u.find_spec('users_own')))"
    assert plain.prints(f"{WHERE}; {found}") == f"{on_host(plain, stub_host)}\n{sees_user_site}"


def test_the_env_outlives_another_name_for_gpubuilds_python(plain):
    plain.ok("-m", "gpubuild", "build", tool="python")
    (plain.folder / ".gpubuild/env/kept").touch()
    plain.ok("-m", "gpubuild", "build", tool="python3")
    assert (plain.folder / ".gpubuild/env/kept").exists()
