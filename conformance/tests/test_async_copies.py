import pytest
import torch

from conformance import launch


@pytest.mark.parametrize(
    "way", ["primitives", "groups", "thread_pipeline", "block_pipeline", "barrier", "a_call"]
)
def test_tiles_go_through_shared_memory(way):
    tiles = torch.randperm(5 * 64, dtype=torch.int32).view(5, 64)
    out = torch.zeros_like(tiles, device="cuda")
    launch(f"reverse_with_{way}", 1, 64, tiles.cuda(), out, len(tiles))
    assert torch.equal(out.cpu(), tiles.flip(1))


@pytest.mark.needs(80)
def test_what_is_not_read_becomes_zero():
    rows = torch.randint(1, 255, (17, 16), dtype=torch.uint8)
    out = torch.zeros(2, 17, 16, dtype=torch.uint8, device="cuda")
    launch("copy_with_zero_fill", 1, 17, rows.cuda(), out)
    assert torch.equal(out[0].cpu(), rows.tril(-1))
    rows[1::2] = 0
    assert torch.equal(out[1].cpu(), rows)


def test_thousands_of_copies_in_flight():
    values = torch.randperm(4096, dtype=torch.int32)
    out = torch.zeros_like(values, device="cuda")
    launch("copy_in_one_group", 1, 1, values.cuda(), out)
    assert torch.equal(out.cpu(), values)
