"""Common mistakes are told from correct code that compiles to nearly the same."""

import re
from pathlib import Path

import numpy as np
import pytest

from support.kernel_harness import Status, Stopped, marked_line

SOURCE = Path(__file__).parent / "cuda" / "lookalikes.cu"
MISTAKES = {
    "barrier_inside_halving": (Status.DIVERGENT_BARRIER, range(32, 64)),
    "barrier_in_strided_sum": (Status.DIVERGENT_BARRIER, range(40, 64)),
    "sum_never_zeroed": (Status.UNWRITTEN_READ, range(64)),
    "count_never_zeroed": (Status.UNWRITTEN_READ, range(64)),
    "maximum_never_set": (Status.UNWRITTEN_READ, range(64)),
    "shuffle_from_exited_lanes": (Status.UNWRITTEN_READ, range(32, 40)),
    "shuffle_from_outside_the_mask": (Status.UNWRITTEN_READ, [39]),
    "keeps_the_sine_of_rubbish": (Status.UNWRITTEN_READ, [40]),
    "rubbish_chooses_a_value": (Status.UNWRITTEN_READ, range(64)),
    "part_of_a_misaligned_vector": (Status.MISALIGNED, range(64)),
    "hoisted_load_that_is_used": (Status.RACE, [32]),
    "atomics_right_after_zeroing": (Status.RACE, range(1, 64)),
}
KERNELS = re.findall(r"^KERNEL\((\w+)", SOURCE.read_text(), re.MULTILINE)


@pytest.fixture(scope="module", params=[90, 100], ids="sm_{}".format)
def module(build_module, request):
    """nvcc has another optimizer from sm_100 on."""
    return build_module(SOURCE, arch=request.param)


@pytest.fixture
def launch(module, device):
    arguments = np.ones(128, np.float32), device.empty(128, np.float32), 40
    return lambda kernel, strict: device.launch(module[kernel], 2, 64, *arguments, strict=strict)


@pytest.mark.parametrize("kernel", MISTAKES)
def test_a_mistake_is_reported(launch, kernel):
    status, threads = MISTAKES[kernel]
    with pytest.raises(Stopped) as stopped:
        launch(kernel, strict=True)
    fault = stopped.value
    assert (fault.status, fault.location) == (status, marked_line(SOURCE, kernel))
    assert fault.block == (0, 0, 0)
    assert fault.thread[0] in threads
    if status != Status.MISALIGNED:
        launch(kernel, strict=False)


@pytest.mark.parametrize("kernel", [kernel for kernel in KERNELS if kernel not in MISTAKES])
def test_correct_code_is_not(module, faults_of, device, kernel):
    assert (
        faults_of(kernel, 2, 64, np.ones(128, np.float32), device.empty(128, np.float32), 40) == []
    )
