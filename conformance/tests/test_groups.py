import pytest
import torch

from conformance import launch

THREADS = 128
# The threads with the same key make a group.
KEYS = {
    "tiles of 4": lambda thread, value: thread // 4,
    "tiles of 32": lambda thread, value: thread // 32,
    "by sign": lambda thread, value: (thread // 32, value < 0),
    "by last bits": lambda thread, value: (thread // 32, value & 3),
}


def check(key, kernel, *arguments):
    values = torch.randint(-999, 999, (THREADS,), dtype=torch.int32)
    out = torch.zeros(THREADS, 6, dtype=torch.int32, device="cuda")
    launch(kernel, 1, THREADS, *arguments, values.cuda(), out)
    groups = {}
    for thread, value in enumerate(values.tolist()):
        groups.setdefault(key(thread, value), {})[thread] = value
    results = out.tolist()
    for members in groups.values():
        held = list(members.values())
        for rank, thread in enumerate(members):
            scans = sum(held[: rank + 1]), sum(held[:rank])
            assert results[thread] == [rank, sum(held), max(held), *scans, held[0]]


@pytest.mark.parametrize("form", KEYS)
def test_partitions_of_a_warp(form):
    check(KEYS[form], "partitions", form)


@pytest.mark.needs(80)
def test_tiles_of_two_warps():
    check(lambda thread, value: thread // 64, "tiles_of_two_warps")


@pytest.mark.varies
def test_coalesced_threads():
    values = torch.randint(-999, 999, (3 * THREADS,), dtype=torch.int32)
    out, count = torch.zeros_like(values).cuda(), torch.zeros(1, dtype=torch.int32).cuda()
    launch("keep_positive", 3, THREADS, values.cuda(), out, count)
    assert sorted(out[: count.item()].tolist()) == sorted(values[values > 0].tolist())
