"""Drops what torch's allocators track by events, while every piece of work fails."""

import contextlib
import ctypes
import re

import cuda_calls
import torch

side = torch.cuda.Stream()
kept = torch.ones(4, device="cuda")
before = torch.cuda.memory_allocated()
shared = torch.ones(4, device="cuda")
shared.record_stream(side)
pinned = torch.ones(4).pin_memory()
shared.copy_(pinned, non_blocking=True)
event = side.record_event()

cuda_calls.overrun()
for work in (torch.cuda.synchronize, kept.sum, kept.cpu):
    try:
        work()
    except RuntimeError as error:
        print(*re.findall("illegal memory access", str(error))[:1])
del shared, pinned, event
with contextlib.suppress(RuntimeError):
    torch.cuda.empty_cache()
with contextlib.suppress(RuntimeError):
    torch.empty(1 << 24, device="cuda")

ctypes.CDLL(None).gpubuild_mock_recover()
torch.cuda.empty_cache()
print(torch.cuda.memory_allocated() - before)
print(kept.sum().item())
