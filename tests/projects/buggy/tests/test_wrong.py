"""Each of these gets the right values, and never reads a launch's error."""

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


def test_result_on_current_device(x):
    assert ops.on_current_device(x).sum() == 64


def test_default_stream(x):
    assert ops.on_default_stream(x).sum() == 64


def test_overrun(x):
    assert ops.guarded(x, "overrun").sum() == 64
