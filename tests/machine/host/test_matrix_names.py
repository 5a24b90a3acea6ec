from types import SimpleNamespace

import pytest

from gpubuild.base.settings.loading import load_settings
from gpubuild.machine.host.matrix import entries_of, unmet_channel

NIGHTLY = "--pre torch torchvision --index-url https://download.pytorch.org/whl/nightly/cu130"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("torch==2.14.1", "torch-2.14.1"),
        ("torchvision==0.29.1 'Torch[opt-einsum] == 2.14.*'", "torch-2.14"),
        ("torch>=2.5,<2.7", "torch-ge2.5-lt2.7"),
        ("--pre torch", "torch-pre"),
        (NIGHTLY, "torch-nightly-cu130"),
        ("torch --index-url=https://me:a/test/b@example.org/t/token/cpu?key=/xpu", "torch-cpu"),
        (
            "https://me:pw@example.org/torch-2.13.0%2Bcpu-cp311-none-any.whl",
            "torch-2.13.0+cpu",
        ),
        ("torch==../../é\U0001f525 'unbalanced", "torch"),
    ],
)
def test_a_name_tells_the_torch_and_nothing_private(arguments, name):
    (entry,) = entries_of([arguments])
    assert entry.name == name


def test_no_two_entries_share_a_name():
    entries = entries_of(["torch", "torch numpy", "torch", "torch -f wheels", "torch==2"])
    assert len({entry.name for entry in entries}) == len(entries) == 4


def test_an_entrys_variables_choose_it_alone(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.gpubuild]\nmatrix = ['torch==1', 'torch==2']")
    (entry,) = entries_of(["""torch>=2,<3 -f "/a, b/\U0001f525" """.strip()])
    assert load_settings(tmp_path, entry.variables).matrix == (entry.arguments,)


@pytest.mark.parametrize(
    ("arguments", "version", "cuda", "hip", "unmet"),
    [
        ("--pre torch -i https://x/whl/nightly/cu130", "3.0.dev1+cu130", "13.0", None, None),
        ("--pre torch --extra-index-url https://x/nightly/cu130", "2.0", "13.0", None, "nightly"),
        ("torch==2.0 --index-url=https://x/whl/cu126", "2.0", "13.0", None, "cu126"),
        ("torch==2.0 --index-url https://x/whl/cpu/", "2.0", "13.0", None, "cpu"),
        ("torch==2.0 -i https://x/whl/cpu", "2.0", None, None, None),
        ("torch -i https://x/whl/rocm7.0", "2.0+rocm7.0", None, "7.0.5", None),
        ("torch -i https://x/whl/rocm7.0", "2.0", "13.0", None, "rocm7.0"),
        ("torch==2.0 other --extra-index-url https://x/nightly/cpu", "2.0", "13.0", None, None),
        ("--pre torch -i https://x/simple", "2.0", "13.0", None, None),
    ],
)
def test_a_torch_must_be_of_the_kind_that_its_index_is_for(arguments, version, cuda, hip, unmet):
    assert unmet_channel(arguments, SimpleNamespace(version=version, cuda=cuda, hip=hip)) == unmet
