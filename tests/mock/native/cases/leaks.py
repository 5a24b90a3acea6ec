"""Runs in strict mode, with extension.cpp as the project."""

import ctypes
import os

import pytest
import torch
from cuda_calls import cudart, floats, unsupported

extension = ctypes.CDLL(os.environ["EXTENSION"])
extension.new_buffer.restype = extension.new_owner.restype = ctypes.c_void_p
extension.use_and_forget.restype = None
kept = []


class Owner:
    def __init__(self):
        self.native = ctypes.c_void_p(extension.new_owner())

    def __del__(self):
        extension.delete_owner(self.native)


def test_forgotten():
    extension.use_and_forget(4096)


def test_ok_after_a_leak():
    extension.use_and_free()


def test_forgotten_list():
    extension.forget_a_list(300)


def test_forgotten_in_backward():
    x = torch.ones(1, device="cuda", requires_grad=True)
    doubled = 2 * x
    doubled.register_hook(lambda _: extension.use_and_forget(24))
    doubled.sum().backward()


def test_forgotten_managed():
    extension.forget_managed()


def test_forgotten_int():
    extension.new_buffer()


@pytest.mark.parametrize("time", [1, 2])
def test_ok_workspace_that_is_replaced(time):
    extension.replace_workspace(1)


def test_overwritten_workspace():
    extension.replace_workspace(0)


def test_ok_odd_places():
    extension.keep_in_odd_places()


def test_ok_int():
    kept.append(extension.new_buffer())


def test_ok_live_object():
    kept.append(Owner())


def test_ok_object_in_a_cycle():
    owner = Owner()
    owner.itself = owner


@pytest.fixture
def buffer():
    address = extension.new_buffer()
    yield address
    cudart.cudaFree(ctypes.c_void_p(address))


def test_ok_fixture(buffer):
    pass


def test_ok_memory_of_other_code():
    floats(1)


@pytest.fixture
def forgets_in_teardown():
    yield
    extension.use_and_forget(40)


def test_forgotten_in_teardown(forgets_in_teardown):
    pass


def test_cut_short_by_the_mock():
    extension.use_and_forget(56)
    unsupported()
