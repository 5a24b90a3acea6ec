from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

from gpubuild.guest.backend import batches
from gpubuild.guest.backend.batches import Step

OBSERVER = SimpleNamespace(looking_away=nullcontext)


def function_in(module):
    """One that passes a call on, as if it were written in that module."""
    return eval("lambda call: call()", {"__name__": module})


def test_work_waits_only_beneath_code_that_will_not_look_at_it():
    def is_open(*modules):
        found = []
        call = eval("lambda: found.append(ask())", stock | {"found": found})
        for module in modules:
            call = partial(function_in(module), call)
        batch = batches.collect(call)
        return found[0] is batch

    stock = {"__name__": "subprocess", "ask": batches.open_batch}
    assert is_open("setuptools._distutils.ccompiler", "torch.utils.cpp_extension")
    assert not is_open("setuptools._distutils.ccompiler", "__main__", "torch.utils.cpp_extension")
    assert not is_open("torchvision_setup")
    assert batches.open_batch() is None


def test_another_step_comes_after_the_compiles_before_it_and_before_the_rest(tmp_path):
    def step(command, is_compile):
        return Step(command, str(tmp_path), {}, is_compile)

    steps = [
        step("sleep 0.2; echo 1 > a", True),
        step("echo 2 > b", True),
        step("sleep 0.2; cat a b > c", False),
        step("cat c > d", True),
    ]
    assert batches.run_steps(steps, 4, OBSERVER)
    assert (tmp_path / "d").read_text() == "1\n2\n"


def test_cuda_files_go_first_and_nothing_starts_after_a_failure(tmp_path, capfd):
    commands = ["touch a.cpp", "echo broken 'my b.cu' >&2 && exit 137"]
    steps = [Step(command, str(tmp_path), {}, True) for command in commands]
    assert not batches.run_steps(steps, 1, OBSERVER)
    assert not (tmp_path / "a.cpp").exists()
    assert capfd.readouterr().out.splitlines()[1:] == [
        "broken my b.cu",
        "error: command 'sh' failed with exit code 137",
    ]
