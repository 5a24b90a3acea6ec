"""CUB and Thrust, on part of a tile and on enough tiles that blocks look back at earlier ones."""

import pytest
import torch

from conformance import call


@pytest.fixture(params=[37, 50_021])
def values(request):
    return torch.randint(1000, (request.param,), dtype=torch.int32)


def blank(count, dtype=torch.int32):
    return torch.full((count,), -7, dtype=dtype, device="cuda")


def test_transform(values):
    others = values.flip(0)
    call("subtract", values.cuda(), others.cuda(), out := blank(len(values)), len(values))
    assert torch.equal(out.cpu(), values - others)


def test_reduce(values):
    call("sum", values.cuda(), out := blank(1), len(values))
    assert out.item() == values.sum()


def test_scan(values):
    call("running_sum", values.cuda(), out := blank(len(values)), len(values))
    assert torch.equal(out.cpu(), values.cumsum(0).int())


def test_radix_sort(values):
    keys = torch.rand(len(values)).sub(0.5) * values
    call("radix_sort", keys.cuda(), out := blank(len(keys), keys.dtype), len(keys))
    assert torch.equal(out.cpu(), keys.sort().values)


def test_merge_sort_is_stable(values):
    call("merge_sort", out := values.cuda(), len(values))
    assert torch.equal(out.cpu(), values[(values & 255).argsort(stable=True)])


def test_select(values):
    call("select_odd", values.cuda(), out := blank(len(values)), kept := blank(1), len(values))
    assert torch.equal(out[: kept.item()].cpu(), values[values % 2 == 1])


def test_unique(values):
    runs = values // 400
    call("unique", out := runs.cuda(), kept := blank(1), len(runs))
    assert torch.equal(out[: kept.item()].cpu(), runs.unique_consecutive())


def test_histogram(values):
    call("histogram", values.cuda(), out := blank(100), 100, 800, len(values))
    assert torch.equal(out.cpu(), (values[values < 800] // 8).bincount(minlength=100).int())


def test_segmented_reduce(values):
    cuts = sorted([0, 5, 5, len(values), *torch.randint(len(values), (8,)).tolist()])
    offsets = torch.tensor(cuts, dtype=torch.int32).cuda()
    call("segmented_reduce", values.cuda(), out := blank(len(cuts) - 1), offsets, len(cuts) - 1)
    assert out.tolist() == [part.sum() for part in values.tensor_split(cuts[1:-1])]
