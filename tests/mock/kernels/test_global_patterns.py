"""The usual ways to share global memory run clean, and the usual mistakes in them are races."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Access, Status

SOURCE = Path(__file__).parent / "cuda" / "global_patterns.cu"
BUGS = dict(re.findall(r"^KERNEL\((\w+), (\d)\)", SOURCE.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def module(build_module):
    return build_module(SOURCE, "-w")


def arrays():
    return [np.zeros(8192, np.int32) for _ in range(3)]


@pytest.mark.parametrize("kernel", BUGS)
def test_each_mistake_is_a_race_in_any_order_of_blocks(faults_of, kernel):
    def found(bug):
        runs = (
            faults_of(kernel, 6, 64, *arrays(), bug, seed=seed, timeout=20) for seed in range(3)
        )
        return [{fault.status for fault in faults} for faults in runs]

    bugs = range(int(BUGS[kernel]) + 1)
    assert [*map(found, bugs)] == [[{Status.RACE} if bug else set()] * 3 for bug in bugs]


def test_flags_and_guesses_are_recognized_in_a_debug_build(build_module, device):
    module = build_module(SOURCE, "-w", "-G")
    for kernel in ("compare_and_swap_loops", "stop_early"):
        device.launch(module[kernel], 6, 64, *arrays(), 0, strict=True)


def test_a_look_before_an_atomic_is_told_its_fix(faults_of):
    (race,) = faults_of("look_before_an_atomic", 6, 64, *arrays(), 1)
    assert "read through a volatile pointer" in race.what
    races = faults_of("histogram", 6, 64, *arrays(), 2)
    assert {"volatile" in race.what for race in races} == {False}


def test_the_operand_of_a_compare_and_swap_loop_is_a_plain_read(faults_of, device):
    """A strong read would be left out of stream races."""
    data, *rest = arrays()
    faults_of("compare_and_swap_loops", 6, 64, data, *rest, 0)
    assert np.count_nonzero(device.bytes_used(data, Access.READ)) == 8


def test_only_cubs_own_code_in_its_selections_may_work_in_place(faults_of):
    select, transform = "_ZN3cub23DeviceSelectSweepKernelEPii", "_ZN3cub21DeviceTransformKernelEPii"
    assert faults_of(select, 6, 64, arrays()[0], 0) == []
    assert faults_of(select, 6, 64, arrays()[0], 1)
    assert faults_of(transform, 6, 64, arrays()[0], 0)
