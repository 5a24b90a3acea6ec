import ctypes
from pathlib import Path

import torch

ops = ctypes.CDLL(str(Path(__file__).with_name("_ops.so")))


def scale_(values: torch.Tensor, count: int) -> None:
    ops.scale(ctypes.c_void_p(values.data_ptr()), count)
