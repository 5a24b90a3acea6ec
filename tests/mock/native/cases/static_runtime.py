import pytest
from cuda_calls import fill, floats


@pytest.mark.parametrize("time", [1, 2])
def test_launch(time):
    fill(floats(1), 1)


def test_without_cuda():
    pass
