import pytest
from cuda_calls import cudart, launch


@pytest.mark.parametrize("device", range(5), ids=["t4", "a100", "l40s", "h100", "b200"])
def test_launch(device):
    cudart.cudaSetDevice(device)
    launch()
