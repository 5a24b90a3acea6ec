"""This fails when torch moves something private that the plugin uses."""

import subprocess

CHECK = """
import torch
from gpubuild.guest.plugin.internals.torch_internals import has_context
assert isinstance(has_context(torch, 0), bool)
"""


def test_torch_can_be_asked_whether_a_gpu_has_a_context(env_python):
    subprocess.run([env_python, "-c", CHECK], check=True)
