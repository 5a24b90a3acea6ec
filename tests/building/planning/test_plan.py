"""Planning, for a host and a toolkit that exist only as values."""

import subprocess
from pathlib import Path

import pytest

from gpubuild.base.settings.loading import load_settings
from gpubuild.building.planning.plan import make_plan
from gpubuild.building.sources.project import read_project
from gpubuild.building.tools import FoundTools
from gpubuild.building.workspace import Workspace
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.host.model import Host, Toolkit, Torch
from gpubuild.machine.worktree import Worktree
from support.repos import snapshot

GPUS = [Gpu("a", "Big", (9, 0), None), Gpu("b", "Small", (7, 5), None)]


@pytest.fixture
def plan_for(tmp_path):
    root, prefix = tmp_path / "demo", tmp_path / "host"
    root.mkdir()
    (root / "setup.py").touch()
    (root / "pyproject.toml").write_text('[tool.gpubuild]\nbuild.env = { OPS = "1" }')
    torch = Torch("2.9.0", prefix / "torch", "", "13.0", None, True, "")
    host = Host(prefix / "bin/python", "3.12.0", prefix, (prefix,), {}, torch)
    toolkit = Toolkit(tmp_path / "cuda", "13.0.88", "CUDA_HOME", (75, 80, 90), (), ())
    found = FoundTools(toolkit, True, "g++ 12", None, jobs=3)
    environ = {"PATH": "/usr/bin", "GPUBUILD_CACHE_DIR": str(tmp_path / "cache"), "KEY": "hunter2"}
    settings, project = load_settings(root, environ), read_project(root)
    workspace = Workspace.of(Worktree(root), host, root)
    return lambda gpus: make_plan(settings, project, workspace, found, gpus, environ)


@pytest.mark.parametrize("gpus", [[], GPUS], ids=["no GPU", "two"])
def test_planning_runs_writes_and_prints_nothing(plan_for, gpus, tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **_: pytest.fail(f"ran {a[1]}"))
    before = snapshot(tmp_path)
    assert plan_for(gpus) == plan_for(gpus)
    assert snapshot(tmp_path) == before
    assert capfd.readouterr() == ("", "")


def test_commands_get_the_archs_but_not_the_builds_own_variables(plan_for):
    plan = plan_for(GPUS)
    for_build, for_commands = plan.toolchain.environ, plan.run_environ
    assert (for_build["OPS"], for_build["MAX_JOBS"]) == ("1", "3")
    assert not {"OPS", "MAX_JOBS"} & for_commands.keys()
    assert for_commands["TORCH_CUDA_ARCH_LIST"] == for_build["TORCH_CUDA_ARCH_LIST"]
    assert [arch.number for arch in plan.toolchain.cuda.archs.archs] == [75, 90]


def test_other_archs_get_another_jit_folder(plan_for):
    folders = {Path(plan_for(gpus).run_environ["TORCH_EXTENSIONS_DIR"]) for gpus in ([], GPUS)}
    assert len(folders) == 2


def test_a_traceback_that_shows_the_plan_shows_no_variable(plan_for):
    assert "hunter2" not in repr(plan_for(GPUS))
