import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from gpubuild.machine.requirements.declared import listed
from gpubuild.machine.requirements.torch_tree import version_meeting, without_torch_tree

OWNED = {"torch": "2.5.0a0+vendor", "nvidia-cublas": "13.1"}
NEEDS = [Requirement("sympy>=1.13")]


def kept(*lines):
    wanted, notices = without_torch_tree(listed(lines, "file").wanted, OWNED, NEEDS)
    return [entry.text for entry in wanted], notices


def test_a_torch_that_the_host_meets_is_dropped_quietly():
    assert kept("Torch>=2", "torchvision") == (["torchvision"], [])


def test_a_pre_release_is_explained():
    assert kept("torch>=2.5") == (
        [],
        [
            "file asks for torch>=2.5, but the host's 2.5.0a0+vendor is kept "
            "(a pre-release sorts below 2.5.0)"
        ],
    )


def test_a_runtime_that_the_project_itself_wants_is_installed_if_the_host_lacks_it():
    wanted, notices = kept("torch", "triton==3.0", "nvidia-ml-py", "nvidia_cublas==12")
    assert (wanted, len(notices)) == (["triton==3.0", "nvidia-ml-py"], 1)


def test_a_pin_that_would_break_torch_is_left_out():
    assert kept("sympy==1.12") == ([], ["file asks for sympy==1.12, but torch needs sympy>=1.13"])
    assert kept("sympy==1.14") == (["sympy==1.14"], [])


@pytest.mark.parametrize("text", ["==2.4.0", "==2.4.*", ">2.5,<3", "<2", "~=2.1", "==2.4.0+cu121"])
def test_a_stand_in_version_meets_the_specifier_and_is_local(text):
    version = version_meeting(SpecifierSet(text))
    assert "+" in version
    assert SpecifierSet(text).contains(version)


def test_a_freeze_with_torch_from_a_url_is_a_lock_too():
    assert kept("torch @ file:///torch.whl", "triton==9.0", "numpy==2.0")[0] == ["numpy==2.0"]
