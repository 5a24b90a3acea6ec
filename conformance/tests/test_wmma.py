import re

import pytest
import torch

from conformance import launch

DTYPES = {
    "s8": torch.int8,
    "u8": torch.uint8,
    "s32": torch.int32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "tf32": torch.float32,
    "f32": torch.float32,
    "f64": torch.float64,
}
RANGES = {"s8": (-128, 128), "u8": (0, 256)}
SHAPES = ["m16n16k16", "m32n8k16", "m8n32k16"]
FORMS = [
    *(f"{shape}.{types}" for shape in SHAPES for types in ("f16.f16", "f16.f32", "s8.s32")),
    "m16n16k16.u8.s32",
    *(
        pytest.param(form, marks=pytest.mark.needs(80))
        for form in [*(f"{s}.bf16.f32" for s in SHAPES), "m16n16k8.tf32.f32", "m8n8k4.f64.f64"]
    ),
]


@pytest.mark.parametrize("by_rows", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_wmma(form, by_rows):
    shape, factor, total = form.split(".")
    m, n, k = map(int, re.findall(r"\d+", shape))
    a, b, c, d = torch.randint(*RANGES.get(factor, (-6, 7)), (4, 48, 48), dtype=torch.float64)
    stored = [
        (matrix if rows else matrix.T).contiguous().to(DTYPES[name]).cuda()
        for matrix, rows, name in [
            (a, by_rows, factor),
            (b, not by_rows, factor),
            (c, by_rows, total),
            (d, by_rows, total),
        ]
    ]
    launch("wmma", 1, 32, form, by_rows, *stored)
    d[:m, :n] = a[:m, :k] @ b[:k, :n] + 2 * c[:m, :n]
    assert torch.equal(stored[-1].cpu().double(), d if by_rows else d.T)


def test_fragments_in_padded_shared_memory():
    matrices = torch.randint(-9, 10, (2, 16, 16)).float()
    out = torch.zeros(2, 16, 16, device="cuda")
    launch("wmma_squares", 1, 64, matrices.half().cuda(), out)
    assert torch.equal(out.cpu(), matrices @ matrices)
