import itertools
import os
import subprocess
import sys

import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.guest.protocol.devices import RUN_DEVICES
from gpubuild.testing import DeviceScope, test_devices

DEVICES = ["cuda:2", "cpu", "cuda:0", "cuda:1", "cuda:9"]
STAND_IN_TORCH = "import types\ncuda = types.SimpleNamespace(device_count=lambda: {})\n"
SETTING = '[tool.gpubuild]\ntest.devices = ["cuda:3", "CPU"]\n'


@pytest.fixture(autouse=True)
def session_devices(monkeypatch):
    monkeypatch.setenv(RUN_DEVICES, ",".join(DEVICES))


@pytest.mark.parametrize(
    ("scope", "devices"),
    [
        (DeviceScope.ALL, DEVICES),
        (DeviceScope.CPU, ["cpu"]),
        (DeviceScope.CUDA, ["cuda:2", "cuda:0", "cuda:1", "cuda:9"]),
        (DeviceScope.DEFAULT_CUDA, ["cuda:0"]),
        (DeviceScope.NON_DEFAULT_CUDA, ["cuda:2", "cuda:1", "cuda:9"]),
        (DeviceScope.CPU_AND_DEFAULT_CUDA, ["cpu", "cuda:0"]),
        (DeviceScope.cuda(9), ["cuda:9"]),
        (DeviceScope.cuda(3), []),
        ("110", ["cpu", "cuda:0"]),
        ("0001", ["cuda:2"]),
        ("100X", ["cuda:2", "cpu", "cuda:9"]),
        ("X", DEVICES),
    ],
    ids=repr,
)
def test_a_test_gets_the_runs_devices_that_are_in_its_scope(scope, devices):
    assert test_devices(scope) == devices


def test_scopes_combine_as_sets_do():
    places = ["".join(bits) for count in (1, 3) for bits in itertools.product("01", repeat=count)]
    scopes = [DeviceScope(start + rest) for start in places for rest in ("", "X")]
    for one, other in itertools.product(scopes, repeat=2):
        left, right = set(test_devices(one)), set(test_devices(other))
        assert set(test_devices(one | other)) == left | right
        assert set(test_devices(one & other)) == left & right
        assert set(test_devices(one - other)) == left - right
        assert set(test_devices(~one)) == set(DEVICES) - left
        assert len({one, other}) == 1 + (left != right)
        assert eval(repr(one)) == one


def test_a_scope_is_shown_by_its_simplest_name():
    assert repr(~DeviceScope.CPU) == "DeviceScope.CUDA"
    assert repr(DeviceScope("00010")) == "DeviceScope.cuda(2)"
    assert repr(DeviceScope.CUDA - DeviceScope.cuda(1)) == "DeviceScope('010X')"


@pytest.mark.parametrize("scope", ["", "cuda", "1X0", "12", "11x", "11\n", 110, None, ["cpu"]])
def test_a_bad_scope_is_refused(scope):
    with pytest.raises(GpubuildError, match="is not a device scope"):
        test_devices(scope)


@pytest.mark.parametrize("index", [-1, True, "1", 10**12])
def test_a_bad_index_is_refused(index):
    with pytest.raises(GpubuildError, match="names no GPU"):
        DeviceScope.cuda(index)


def plain_python(folder, *arguments, **variables):
    environ = {name: value for name, value in os.environ.items() if "GPUBUILD" not in name}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environ | variables,
        text=True,
        capture_output=True,
    )


def devices_outside_a_session(folder, **variables):
    # The worktree's env has none of gpubuild's dependencies.
    code = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["platformdirs", "nox", "psutil", "pynvml"]))
        from gpubuild.testing import test_devices
        print(*test_devices())"""
    finished = plain_python(folder, "-c", code, **variables)
    return (finished.stdout + finished.stderr).strip()


@pytest.mark.parametrize(
    ("torch", "devices"),
    [
        (STAND_IN_TORCH.format(4), "cpu cuda:0"),
        (STAND_IN_TORCH.format(0), "cpu"),
        ("raise ModuleNotFoundError(name='torch')", "cpu"),
        ("import what_torch_needs", "No module named 'what_torch_needs'"),
    ],
    ids=["gpus", "no-gpu", "no-torch", "broken-torch"],
)
def test_with_no_setting_torch_decides(tmp_path, torch, devices):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "torch.py").write_text(torch)
    assert devices_outside_a_session(tmp_path).endswith(devices)


def test_a_session_wins_over_the_variable_and_that_over_the_nearest_file(tmp_path):
    (tmp_path / "pyproject.toml").write_text(SETTING)
    below = tmp_path / "tests"
    below.mkdir()
    assert devices_outside_a_session(below, GPUBUILD_TEST_DEVICES=" ") == "cuda:3 cpu"
    variables = {"GPUBUILD_TEST_DEVICES": '["cuda"]'}
    assert devices_outside_a_session(below, **variables) == "cuda:0"
    assert devices_outside_a_session(below, **variables, **{RUN_DEVICES: "cuda:1"}) == "cuda:1"


def test_the_project_setting_is_followed(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.gpubuild]\nproject = "inner"\n')
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "pyproject.toml").write_text(SETTING)
    assert devices_outside_a_session(tmp_path) == "cuda:3 cpu"


def test_pytest_collects_neither_name(tmp_path):
    (tmp_path / "pyproject.toml").write_text(SETTING)
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "from gpubuild.testing import DeviceScope, test_devices\n"
        "@pytest.mark.parametrize('device', test_devices())\n"
        "def test_a(device): pass\n"
    )
    finished = plain_python(tmp_path, "-m", "pytest", "-q", "--collect-only", "-Werror")
    assert finished.returncode == 0, finished.stdout
    listed = finished.stdout.partition("\n\n")[0].split()
    assert listed == ["test_it.py::test_a[cuda:3]", "test_it.py::test_a[cpu]"]
