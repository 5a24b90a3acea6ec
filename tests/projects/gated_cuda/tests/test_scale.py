import gated
import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_arch():
    assert gated.ops.built_for() == 9


@needs_gpu
def test_doubles():
    values = torch.arange(100.0, device="cuda")
    gated.scale_(values, 100)
    assert values.tolist() == [2.0 * i for i in range(100)]


@pytest.mark.mock_cuda
def test_second_gpu():
    with torch.cuda.device(1):
        values = torch.ones(3, device="cuda")
        gated.scale_(values, 2)
    assert values.tolist() == [values[0].item()] * 2 + [1.0]
