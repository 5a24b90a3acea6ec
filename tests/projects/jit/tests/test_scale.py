import jitted
import torch


def test_doubles():
    assert jitted.scale_(torch.arange(3.0, device="cuda")).tolist() == [0, 2, 4]
