from unittest.mock import Mock

import pytest

from gpubuild.base.errors import GpubuildError
from gpubuild.guest.protocol.devices import device_named, read_devices


def torch_device(text):
    return type("device", (), {"__module__": "torch", "__str__": lambda _: text})()


def test_the_setting_is_normalised_and_keeps_its_order():
    entries = [" CUDA : 2", "cpu, cuda", "cuda:0", "", "Cpu", "cuda:02"]
    assert read_devices(entries) == ("cuda:2", "cpu", "cuda:0")
    assert read_devices([]) == ()


@pytest.mark.parametrize(
    "entry", ["gpu", "1", "110", "cuda:", "cuda:-1", "cuda:1 2", "cuda:\u0661"]
)
def test_anything_else_is_refused_with_the_fix(entry):
    with pytest.raises(GpubuildError, match=r"(?s)`test.devices` names .* as in `cpu,cuda:1`"):
        read_devices(["cpu", entry])


@pytest.mark.parametrize("kind", [str, torch_device])
@pytest.mark.parametrize(
    ("text", "device"),
    [("cpu", "cpu"), ("cpu:0", "cpu"), ("cuda", "cuda:0"), ("cuda:12", "cuda:12"), ("meta", None)],
)
def test_a_parameter_names_a_device(kind, text, device):
    assert device_named(kind(text)) == device


def test_other_parameters_name_none():
    others = [0, None, b"cpu", ["cpu"], "CUDA", "cuda:0\n", "cuda_graph", Mock(spec=str)]
    assert [device_named(value) for value in others] == [None] * len(others)
