"""Keeps torch off the default stream."""

import torch

from gpubuild.guest.mock.provocation import devices


def leave_default_once_initialized() -> None:
    torch.cuda._lazy_call(_leave_default)


def leave_default_again() -> None:
    """A test may have gone back to it, or another thread may have initialized CUDA."""
    if torch.cuda.is_initialized():
        _leave_default()


def _leave_default() -> None:
    for device in range(torch._C._cuda_getDeviceCount()):
        if torch._C._cuda_getCurrentRawStream(device) == 0:
            with devices.entered(device):
                torch.cuda.set_stream(torch.cuda.Stream())
