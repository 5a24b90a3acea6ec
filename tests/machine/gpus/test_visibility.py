import pytest

from gpubuild.machine.gpus.visibility import mask_entries, select_by_mask, with_gpus_hidden

UUIDS = ["GPU-aa11", "GPU-aa22", "GPU-bb33"]


@pytest.mark.parametrize(
    ("mask", "selected"),
    [
        (None, [0, 1, 2]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("2,0", [2, 0]),
        (" 1 , 2", [1, 2]),
        ("1gpu,2", [1, 2]),
        ("0,2,-1,1", [0, 2]),
        ("0,,1", [0]),
        ("3", []),
        ("1,3,0", [1]),
        ("1,1", []),
        ("²", []),
        ("GPU-aa22", [1]),
        ("GPU-B,GPU-aa1", [2, 0]),
        ("GPU-bb,GPU-aa,0", [2]),
        ("GPU-cc", []),
        ("MIG-aa11", None),
        ("MIG-GPU-aa11/1/0", None),
    ],
)
def test_a_mask_is_read_as_cuda_reads_it(mask, selected):
    assert select_by_mask(mask, UUIDS, in_cuda_order=True) == selected


@pytest.mark.parametrize(("mask", "selected"), [("1", None), ("GPU-bb", [2]), ("-1", [])])
def test_indices_are_not_guessed_when_cuda_may_order_the_cards_differently(mask, selected):
    assert select_by_mask(mask, UUIDS, in_cuda_order=False) == selected


def test_hiding_covers_every_vendor_and_leaves_the_rest_alone():
    environ = {"PATH": "/bin", "CUDA_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0"}
    hidden = with_gpus_hidden(environ)
    for vendor in ("CUDA", "HIP", "ROCR"):
        assert mask_entries(hidden[f"{vendor}_VISIBLE_DEVICES"]) == []
    assert hidden["PATH"] == "/bin"
    assert environ["CUDA_VISIBLE_DEVICES"] == "0"
