"""Keeps torch off the default stream.

The stream that it gets is only another handle for the default one. So a program's work is ordered
as it would be without this, and the move can cause no race.
"""

from functools import cache
from typing import Any

import torch

from gpubuild.guest.mock import control, torch_internals
from gpubuild.guest.mock.provocation import devices


def leave_default_once_initialized() -> None:
    torch_internals.once_cuda_is_initialized(_leave_default)


def leave_default_again() -> None:
    """A test may have gone back to it, or another thread may have initialized CUDA."""
    if torch.cuda.is_initialized():
        _leave_default()


def _leave_default() -> None:
    for device in range(torch_internals.device_count()):
        if not torch_internals.current_stream(device):
            with devices.entered(device):
                torch.cuda.set_stream(_twin_of_default(device))


@cache
def _twin_of_default(device: int) -> Any:
    """Not one of torch's pool, which would come round again as a stream of the program's."""
    return torch.cuda.ExternalStream(control.new_twin_of_default_stream(), device=device)
