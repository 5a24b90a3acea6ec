"""Each of these gets the right values, and never reads a launch's error."""

import ctypes

import pytest
import torch
from buggy import _C, ops


@pytest.fixture
def x():
    return torch.zeros(64, device="cuda")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_operator_without_guard(size):
    assert ops.unguarded(torch.zeros(size, device="cuda")).tolist() == [1] * size


def test_overload_without_guard(x):
    assert ops.unguarded.default(x=x).sum() == 64


def test_function_without_guard(x):
    assert _C.add_one_unguarded(x).sum() == 64


WAYS_IN = {
    "keyword": lambda x: _C.add_one_unguarded(x=x),
    "list": lambda x: _C.add_one_to_item([x], 0),
    "dict": lambda x: _C.add_one_to_item({"x": x}, "x"),
    "address": lambda x: _C.add_one_at(x.data_ptr(), 64),
    "ctypes": lambda x: ctypes.CDLL(_C.__file__).add_one_in_c(ctypes.c_void_p(x.data_ptr()), 64),
    "constructor": lambda x: _C.Adder(x),
    "method": lambda x: _C.Adder().add(x),
    "private_method": lambda x: _C.Adder()._add(x),
    "static_method": lambda x: _C.Adder.add_statically(x),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_way_in_without_guard(x, way):
    WAYS_IN[way](x)
    assert x.sum() == 64


def test_after_a_stream_without_guard(x):
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.zeros_like(x)
    assert _C.add_one_unguarded(x).sum() == 64


def test_with_peer_access_without_guard(x):
    cudart = ctypes.CDLL(None)
    with torch.cuda.device(1):
        assert cudart.cudaSetDevice(1) == cudart.cudaDeviceEnablePeerAccess(0, 0) == 0
    _C.add_one_unguarded(x)
    with torch.cuda.device(1):
        assert cudart.cudaSetDevice(1) == cudart.cudaDeviceDisablePeerAccess(0) == 0
    assert x.sum() == 64


def test_declared_in_python_without_guard(x):
    assert torch.ops.buggy_declared.unguarded(x).sum() == 64


def test_result_on_current_device(x):
    assert ops.on_current_device(x).sum() == 64


def test_default_stream(x):
    assert ops.on_default_stream(x).sum() == 64


def test_overrun(x):
    assert ops.guarded(x, "overrun").sum() == 64
