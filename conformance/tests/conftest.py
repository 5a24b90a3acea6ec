import pytest
import torch


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def pytest_runtest_setup(item):
    major, minor = torch.cuda.get_device_capability()
    for mark in item.iter_markers("needs"):
        if 10 * major + minor < mark.args[0]:
            pytest.skip(f"needs sm_{mark.args[0]}")
