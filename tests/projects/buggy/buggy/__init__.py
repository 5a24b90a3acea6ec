import torch

torch.library.define("buggy_declared::unguarded", "(Tensor(a!) x) -> Tensor(a!)")

from buggy import _C  # noqa: E402

ops = torch.ops.buggy


def guarded_in_python(x):
    with torch.cuda.device(x.device):
        return _C.add_one_unguarded(x)


def selected_in_python(x):
    torch.cuda.set_device(x.device)
    return _C.add_one_unguarded(x)


class AddOneToGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return ops.unguarded(grad.clone())
