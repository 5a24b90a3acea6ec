"""A kernel does the same, and has the same faults, as loops over threads and as fibers."""

import numpy as np
import pytest

from support.kernel_harness import Status, Stopped

FORMS = ("loops", "fibers")
THREADS = 96


@pytest.fixture(scope="module")
def module(build_module):
    return build_module("forms.cu")


@pytest.mark.parametrize("form", FORMS)
def test_a_thread_keeps_its_state_while_others_run(module, faults_of, form):
    source = module.library(f"keep_{form}").with_name("kernel.cpp").read_text()
    assert f"Form::k{form.title()}" in source
    i = np.arange(THREADS, dtype=np.int32)
    out = 10 * i
    assert faults_of(f"keep_{form}", 1, THREADS, out, 4) == []
    sometimes, carried = np.where(i < 4, 1000, i), np.where(i % 2, 7, -1)
    expected = 10 * i + sometimes + (i + 2 * (i ^ 1)) + carried + np.where(i == 3, 5, -1)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("how", "status"),
    [
        (1, Status.RACE),
        (2, Status.DIVERGENT_BARRIER),
        (3, Status.UNWRITTEN_READ),
        (4, Status.DEADLOCK),
        (5, Status.OUT_OF_BOUNDS),
        (6, Status.ENDLESS_LOOP),
    ],
)
def test_the_fault_is_the_same(module, device, how, status):
    faults = []
    for form in FORMS:
        kernel, out = module[f"go_wrong_{form}"], np.zeros(THREADS, np.int32)
        device.launch(kernel, 1, THREADS, out, 0, strict=True)
        with pytest.raises(Stopped) as stopped:
            device.launch(kernel, 1, THREADS, out, how, strict=True, timeout=1)
        fault = stopped.value
        faults.append((fault.status, fault.what, fault.location))
    assert faults[0] == faults[1]
    assert faults[0][0] == status
