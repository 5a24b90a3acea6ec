"""torch's operators run with their CPU kernels on the mock, and must refuse what CUDA's refuse."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

TYPES = ["bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
# torch has no CPU kernel for these, so on the mock they need a real GPU.
LACKING = {"abs": ["bool"], "cdist": ["float16", "bfloat16"]}


def rows(x):
    return torch.tensor([0, 2, 1, 2], device=x.device)


def image(x):
    return x[None, None]


OF_ONE = """abs neg ceil round exp sigmoid sign sum mean prod var amax argmax median nonzero unique
    tril trace count_nonzero nansum aminmax"""
OF_TWO = "add sub mul pow maximum matmul isin cdist kron searchsorted"
WITH_A_1 = """cumsum cumprod cummax softmax log_softmax logsumexp logcumsumexp sort topk kthvalue
    mode roll repeat_interleave remainder floor_divide"""
# Each is given a 4 x 4 matrix.
OPERATORS = {
    **{name: getattr(torch, name) for name in OF_ONE.split()},
    **{name: lambda x, name=name: getattr(torch, name)(x, x) for name in OF_TWO.split()},
    **{name: lambda x, name=name: getattr(torch, name)(x, 1) for name in WITH_A_1.split()},
    **{name: getattr(functional, name) for name in ("relu", "gelu", "silu", "normalize")},
    "bmm": lambda x: torch.bmm(x[None], x[None]),
    "addmm": lambda x: torch.addmm(x, x, x),
    "mv": lambda x: torch.mv(x, x[0]),
    "dot": lambda x: torch.dot(x[0], x[1]),
    "histc": lambda x: torch.histc(x, 3, 0, 3),
    "clamp": lambda x: x.clamp(x[0], x[0]),
    "gather": lambda x: x.gather(0, rows(x)[None]),
    "index_add": lambda x: x.index_add(0, rows(x), x),
    "index_put": lambda x: x.index_put((rows(x),), x, accumulate=True),
    "scatter_add": lambda x: x.scatter_add(0, rows(x)[:, None], x),
    "scatter_reduce": lambda x: x.scatter_reduce(0, rows(x)[:, None], x, "amax"),
    "embedding": lambda x: functional.embedding(rows(x), x),
    "layer_norm": lambda x: functional.layer_norm(x, [4]),
    "rms_norm": lambda x: functional.rms_norm(x, [4]),
    "cross_entropy": lambda x: functional.cross_entropy(x, rows(x)),
    "conv2d": lambda x: functional.conv2d(image(x), image(x)),
    "max_pool2d": lambda x: functional.max_pool2d(image(x), 2),
    "avg_pool2d": lambda x: functional.avg_pool2d(image(x), 2),
    "nearest": lambda x: functional.interpolate(image(x), scale_factor=2),
    "bilinear": lambda x: functional.interpolate(image(x), scale_factor=2, mode="bilinear"),
    "reflect": lambda x: functional.pad(image(x), [1, 1, 1, 1], "reflect"),
    "unfold": lambda x: functional.unfold(image(x), 2),
    "arange": lambda x: torch.arange(3, dtype=x.dtype, device=x.device),
}


def takes(operator, x):
    try:
        operator(x)
    except (RuntimeError, NotImplementedError):
        return False
    return True


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator(name, record_property):
    operator, x = OPERATORS[name], torch.arange(1, 17).view(4, 4) / 8
    assert_close(operator(x.cuda()), operator(x), check_device=False, rtol=2e-3, atol=1e-3)
    taken = [
        each
        for each in TYPES
        if each not in LACKING.get(name, ()) and takes(operator, x.to(getattr(torch, each)).cuda())
    ]
    record_property("takes", " ".join(taken))
