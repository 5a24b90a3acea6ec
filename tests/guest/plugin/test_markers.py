import ast

import pytest

from gpubuild.guest.plugin.markers import gpu_counts_in


@pytest.mark.parametrize(
    ("source", "counts"),
    [
        ("@pytest.mark.gpus(2)\ndef test_it(): ...", [2]),
        ("pytestmark = [mark.gpus(\n# Two pairs.\nn=4)]", [4]),
        ("pytest.param(1, marks=pytest.mark.gpus(3))", [3]),
        ("# @pytest.mark.gpus(2)\n'mark.gpus(3)'", []),
        ("cluster.gpus(2), pytest.mark.gpus(COUNT)", []),
    ],
)
def test_gpu_counts_are_read_from_source(source, counts):
    assert list(gpu_counts_in(ast.parse(source))) == counts
