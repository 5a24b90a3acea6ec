"""The CUDA operators, with what autograd and torch.compile need to know about them."""

import torch

from rmsnorm import _C  # noqa: F401  (importing it registers torch.ops.rmsnorm)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    """Scale x's last dimension to a root mean square of 1, then multiply it by `weight`."""
    return torch.ops.rmsnorm.rms_norm(x, weight, eps)


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    """`silu(gate) * up`, in one kernel."""
    return torch.ops.rmsnorm.swiglu(gate, up)


def _save_rms_norm(ctx, inputs, output):
    x, weight, ctx.eps = inputs
    ctx.save_for_backward(x, weight)


def _rms_norm_backward(ctx, grad):
    return *torch.ops.rmsnorm.rms_norm_grad(grad, *ctx.saved_tensors, ctx.eps), None


def _save_swiglu(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def _swiglu_backward(ctx, grad):
    return torch.ops.rmsnorm.swiglu_grad(grad, *ctx.saved_tensors)


torch.library.register_autograd(
    "rmsnorm::rms_norm", _rms_norm_backward, setup_context=_save_rms_norm
)
torch.library.register_autograd("rmsnorm::swiglu", _swiglu_backward, setup_context=_save_swiglu)


@torch.library.register_fake("rmsnorm::rms_norm")
def _(x, weight, eps):
    return x.new_empty(x.shape)


@torch.library.register_fake("rmsnorm::rms_norm_grad")
def _(grad, x, weight, eps):
    return x.new_empty(x.shape), weight.new_empty(weight.shape)


@torch.library.register_fake("rmsnorm::swiglu")
def _(gate, up):
    return gate.new_empty(gate.shape)


@torch.library.register_fake("rmsnorm::swiglu_grad")
def _(grad, gate, up):
    return gate.new_empty(gate.shape), up.new_empty(up.shape)
