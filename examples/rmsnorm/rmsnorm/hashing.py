"""The Rust operator, which is built only where there is cargo."""

import ctypes
import importlib.util

import torch

_library = importlib.util.find_spec("rmsnorm._rust")
if _library is not None:
    ctypes.CDLL(_library.origin).register_operators()


def fingerprint(tensor: torch.Tensor) -> int:
    """A 64-bit hash of a tensor's elements, to tell whether two runs agree bit for bit."""
    if _library is None:
        raise RuntimeError("rmsnorm was built without its Rust part: install cargo and rebuild")
    return torch.ops.rmsnorm_rust.fingerprint(tensor.detach().cpu().contiguous()) % 2**64
