import subprocess

LOOK_UP = """
import inspect
from gpubuild.guest.mock.triton_kernels import triton_internals
print(*inspect.signature(triton_internals.JITFunction._do_compile).parameters)
"""


def test_triton_has_every_private_name_that_the_mock_uses(env_python):
    parameters = subprocess.check_output([env_python, "-c", LOOK_UP], text=True).split()
    assert " ".join(parameters) == "self key signature device constexprs options attrs warmup"
