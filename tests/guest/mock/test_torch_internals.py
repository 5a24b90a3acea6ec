"""These fail when torch moves a private name, since replacing one that is gone raises nothing."""

import ast
import os
import subprocess
from pathlib import Path

from gpubuild.building.sources.python_code import dotted_name
from gpubuild.guest import mock

FOLDER = Path(mock.__file__).parent
LOOK_UP = """
import operator, sys, types
import torch, torch._dynamo.trace_rules, torch.utils.cpp_extension
from gpubuild.guest.mock.torch_internals import BY_NAME
operator.attrgetter(*BY_NAME, *sys.argv[1:])(types.SimpleNamespace(torch=torch))
"""


def private_names_in(file):
    names = set(map(dotted_name, ast.walk(ast.parse(file.read_bytes()))))
    return {
        name
        for name in names
        if name.startswith("torch.")
        and any(p[0] == "_" and p[-2:] != "__" for p in name.split("."))
    }


def test_torch_has_every_private_name_that_the_mock_uses(cuda_host):
    names = private_names_in(FOLDER / "torch_internals.py")
    assert "torch._C._cuda_exchangeDevice" in names
    environ = os.environ | {"PYTHONPATH": str(FOLDER.parents[2])}
    subprocess.run([cuda_host.python, "-c", LOOK_UP, *names], env=environ, check=True)


def test_no_other_file_uses_one():
    assert [file.name for file in FOLDER.rglob("*.py") if private_names_in(file)] == [
        "torch_internals.py"
    ]
