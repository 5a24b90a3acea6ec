"""Keeps torch off the default stream."""

import torch

from gpubuild.guest.mock import torch_internals
from gpubuild.guest.mock.provocation import devices


def leave_default_once_initialized() -> None:
    torch_internals.once_cuda_is_initialized(_leave_default)


def leave_default_again() -> None:
    """A test may have gone back to it, or another thread may have initialized CUDA."""
    if torch.cuda.is_initialized():
        _leave_default()


def _leave_default() -> None:
    for device in range(torch_internals.device_count()):
        if torch_internals.is_on_default_stream(device):
            with devices.entered(device):
                torch.cuda.set_stream(torch.cuda.Stream())
