"""Correct uses of torch's streams. Each must give its result, and on the mock no finding."""

import threading

import pytest
import torch
from torch import nn
from torch.testing import assert_close

SIZE = 1 << 12

# Each makes the host wait for the current stream.
SYNCHRONIZING = {
    "item": lambda x: x[0].item(),
    "cpu": lambda x: x.cpu(),
    "strided_cpu": lambda x: x[::2].to("cpu", torch.double),
    "upload": lambda x: torch.ones(2).to(x.device),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "masked_select": lambda x: x.masked_select(x > 0),
    "put_by_mask": lambda x: x.clone().index_put_((x > 0,), x),
    "put_from_host": lambda x: x.clone().index_put_((x.long(),), torch.tensor(2.0)),
    "fill_from_device": lambda x: x.masked_fill(x > 0, x[0]),
    "histc": lambda x: x.histc(),
    "host_index": lambda x: x[[0, 1]],
    "unique": lambda x: x.unique(),
    "unique_consecutive": lambda x: x.unique_consecutive(),
    "bincount": lambda x: x.long().bincount(),
    "repeat_interleave": lambda x: x.repeat_interleave(x.long()),
    "equal": lambda x: torch.equal(x, x.clone()),
    "inverse": lambda x: x[:2].diag().inverse(),
}

ASYNCHRONOUS = {
    "arithmetic": lambda x: (x * 2 + torch.tensor(1.0)).sum(),
    "index": lambda x: x[x.long()],
    "fill_by_mask": lambda x: x.clone().index_put_((x > 0,), torch.tensor(2.0)),
    "where": lambda x: torch.where(x > 0, x, 0),
    "sort": lambda x: x.sort(),
    "topk": lambda x: x.topk(2),
    "repeat_interleave": lambda x: x.repeat_interleave(x.long(), output_size=SIZE),
    "multinomial": lambda x: x.multinomial(2),
    "matmul": lambda x: x.view(64, 64) @ x.view(64, 64),
    "non_blocking": lambda x: x.to("cpu", non_blocking=True),
}


def ones():
    return torch.ones(SIZE, device="cuda")


@pytest.fixture
def side():
    """A stream that comes after all that was done so far."""
    torch.cuda.synchronize()
    yield torch.cuda.Stream()
    torch.cuda.synchronize()


@pytest.fixture
def syncs_are_errors():
    """torch's own account of which operators wait."""
    yield lambda: torch.cuda.set_sync_debug_mode("error")
    torch.cuda.set_sync_debug_mode("default")


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", SYNCHRONIZING)
def test_an_operator_that_waits_orders_the_streams(name, side, syncs_are_errors):
    with torch.cuda.stream(side):
        x = ones()
        SYNCHRONIZING[name](x)
    assert x.sum().item() == SIZE
    syncs_are_errors()
    with pytest.raises(RuntimeError, match="synchronizing"):
        SYNCHRONIZING[name](x)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_other_operators_do_not_wait(name, syncs_are_errors):
    x = ones()
    syncs_are_errors()
    ASYNCHRONOUS[name](x)


def test_an_upload_on_a_side_stream(side):
    weights = torch.arange(SIZE).pin_memory()
    with torch.cuda.stream(side):
        uploaded = weights.to("cuda", non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    assert torch.equal((uploaded + 1).cpu(), weights + 1)


def test_a_pageable_source_is_free_at_once(side):
    source = torch.ones(SIZE)
    with torch.cuda.stream(side):
        uploaded = source.to("cuda", non_blocking=True)
        source.zero_()
        assert uploaded.sum().item() == SIZE


def test_two_halves_of_a_pinned_buffer_take_turns(side):
    buffer, total = torch.empty(2, SIZE).pin_memory(), ones()
    copied = [torch.cuda.Event(), torch.cuda.Event()]
    side.wait_stream(torch.cuda.current_stream())
    for step in range(6):
        copied[step % 2].synchronize()
        buffer[step % 2].fill_(step)
        with torch.cuda.stream(side):
            total += buffer[step % 2].to("cuda", non_blocking=True)
            copied[step % 2].record()
    side.synchronize()
    assert total[-1].item() == 16


def test_pinned_tensors_that_are_dropped_at_once():
    total = ones()
    for step in range(6):
        total += torch.full((SIZE,), step).pin_memory().to("cuda", non_blocking=True)
    assert total[0].item() == 16


def test_a_download_is_there_once_its_event_is(tmp_path):
    on_host, done = (ones() * 3).to(torch.uint8).to("cpu", non_blocking=True), torch.cuda.Event()
    done.record()
    while not done.query():
        pass
    torch.save(on_host, tmp_path / "saved")
    assert torch.load(tmp_path / "saved").tolist() == [3] * SIZE


@pytest.mark.parametrize("how", ["record_stream", "wait_then_free", "free_then_wait"])
def test_memory_that_another_stream_reads_is_freed(how, side):
    current, x = torch.cuda.current_stream(), ones()
    side.wait_stream(current)
    with torch.cuda.stream(side):
        total = x.sum()
    if how == "record_stream":
        x.record_stream(side)
    elif how == "wait_then_free":
        current.wait_stream(side)
    del x
    if how == "free_then_wait":
        current.wait_stream(side)
    torch.empty(SIZE, device="cuda").fill_(7)
    side.synchronize()
    assert total.item() == SIZE


def test_two_streams_write_alternate_columns(side):
    current, matrix = torch.cuda.current_stream(), ones().view(-1, 2)
    side.wait_stream(current)
    with torch.cuda.stream(side):
        matrix[:, 0] *= 2
    matrix[:, 1] *= 3
    current.wait_stream(side)
    assert matrix.sum(0).tolist() == [SIZE, SIZE * 3 // 2]


def test_two_streams_write_rows_that_are_chosen_by_index(side):
    current, matrix = torch.cuda.current_stream(), ones().view(4, -1)
    even, odd = torch.tensor([[0, 2], [1, 3]], device="cuda")
    side.wait_stream(current)
    with torch.cuda.stream(side):
        matrix[even] = matrix[even] * 2
    matrix.index_copy_(0, odd, matrix.index_select(0, odd) * 3)
    current.wait_stream(side)
    assert matrix[:, 0].tolist() == [2, 3, 2, 3]


@pytest.mark.filterwarnings("ignore:The AccumulateGrad node's stream")
def test_autograd_across_streams(side):
    current, batch = torch.cuda.current_stream(), torch.randn(4, 8, device="cuda")
    left, right = nn.Linear(8, 8).cuda(), nn.Linear(8, 8).cuda()
    parameters = [*left.parameters(), *right.parameters()]
    expected = torch.autograd.grad((left(batch).tanh() * right(batch)).sum(), parameters)
    for _ in range(2):
        side.wait_stream(current)
        with torch.cuda.stream(side):
            branch = left(batch).tanh()
        other = right(batch)
        current.wait_stream(side)
        branch.record_stream(current)
        (branch * other).sum().backward()
    assert_close([parameter.grad / 2 for parameter in parameters], list(expected))


def test_a_thread_shares_the_default_stream():
    x = ones()
    thread = threading.Thread(target=x.add_, args=[1])
    thread.start()
    thread.join()
    assert x[0].item() == 2
