"""Calls that are given views, in a strict run whose project is kernels.cu."""

import ctypes
import os
import threading
import types

import pytest
import torch
from cuda_calls import kernels


@pytest.fixture
def buffer():
    with torch.cuda.device(0):  # The guard that kernels.cu lacks.
        yield torch.zeros(8, 16, device="cuda")


def stream():
    return ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)


def given(view, shift=0):
    """ctypes passes it as a pointer, which the call has moved by `shift` elements."""
    view._as_parameter_ = ctypes.c_void_p(view.data_ptr() + 4 * shift)
    return view


def fill(view, count, *others):
    kernels.fill(view, count, 1, stream(), *others)


def test_overrun(buffer):
    fill(given(buffer[2]), 17)


def test_overrun_in_a_replay(buffer):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fill(given(buffer[2]), 17)
    graph.replay()


def test_overrun_of_a_fill(buffer):
    kernels.clear(given(buffer[2]), 17, stream())


def test_read_before_the_start(buffer):
    kernels.read_at(given(buffer[2]), -1, stream())


def test_read_past_the_padding(buffer):
    kernels.read_at(given(buffer[2, :6]), 8, stream())


def test_ok_each_row_in_turn(buffer):
    for row in buffer:
        fill(given(row), 16)


def test_ok_a_read_of_the_padding_of_a_vector(buffer):
    kernels.read_at(given(buffer[2, :6]), 7, stream())


def test_ok_the_gaps_between_rows_and_after_the_last(buffer):
    fill(given(buffer[:2, :10]), 32)


def test_ok_another_argument_has_the_rest(buffer):
    fill(given(buffer[2]), 32, given(buffer[3]))


def test_ok_a_bare_pointer_stands_for_its_storage(buffer):
    fill(given(buffer[2]), 32, ctypes.c_void_p(buffer.data_ptr()))


def test_ok_an_object_may_hold_the_rest(buffer):
    fill(given(buffer[2]), 32, types.SimpleNamespace(_as_parameter_=0, rest=buffer))


def test_ok_an_earlier_call_had_the_rest(buffer):
    fill(given(buffer), 1)
    fill(given(buffer[2]), 32)


def test_ok_the_call_goes_to_the_start_of_the_storage(buffer):
    fill(given(buffer[2], shift=-32), 128)
    kernels.clear(given(torch.zeros_like(buffer)[2], shift=-32), 128, stream())


def test_ok_the_call_asks_for_the_storage(buffer):
    library, view = ctypes.CDLL(os.environ["WHOLE_STORAGE"]), given(buffer[0])
    library.fill_storage(view, ctypes.c_void_p(view._cdata), stream())
    assert buffer.all()


def test_ok_a_table_points_to_the_rest(buffer):
    table = torch.tensor([buffer[5].data_ptr()], device="cuda")
    kernels.copy_through(given(table), given(buffer[2]), stream())


def test_ok_leaving_the_default_stream_causes_no_race(buffer):
    assert stream().value
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.default_stream())
    with torch.cuda.stream(side):
        buffer += 1
    torch.cuda.default_stream().wait_stream(side)
    thread = threading.Thread(target=(buffer + 1).add_, args=[buffer])
    thread.start()
    thread.join()
