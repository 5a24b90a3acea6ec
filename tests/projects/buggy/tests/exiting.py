"""Run only when named, as it ends the process."""

import torch
from buggy import ops


def test_earlier_fault():
    ops.on_default_stream(torch.zeros(64, device="cuda"))


def test_exiting():
    ops.exiting(torch.zeros(64, device="cuda"))
