"""RMSNorm and SwiGLU in CUDA, and a tensor fingerprint in Rust."""

from rmsnorm.hashing import fingerprint
from rmsnorm.ops import rms_norm, swiglu

__all__ = ["fingerprint", "rms_norm", "swiglu"]
