import subprocess
import sys
import threading
import unittest

import pytest
from cuda_calls import fill, floats, overrun, read, unsupported


def in_child(call):
    subprocess.run([sys.executable, "-c", f"import cuda_calls; cuda_calls.{call}()"])


@pytest.mark.xfail
def test_fault_under_xfail():
    overrun()
    raise RuntimeError


def test_fault_then_skip():
    overrun()
    pytest.skip("never mind")


def test_fault_swallowed():
    out = floats(4)
    fill(out, 5)
    with pytest.raises(AssertionError):
        read(out, 4)


def test_fault_outranks_unsupported():
    unsupported()
    overrun()


def test_fault_in_child():
    in_child("overrun")


def test_fault_in_thread():
    thread = threading.Thread(target=overrun)
    thread.start()
    thread.join()


def test_unsupported_and_passing():
    unsupported()


def test_unsupported_and_wrong_values():
    unsupported()
    pytest.fail("wrong values")


@pytest.mark.xfail(strict=True)
def test_unsupported_under_strict_xfail():
    unsupported()


def test_unsupported_in_child():
    in_child("unsupported")


@pytest.fixture(scope="module")
def faulty():
    overrun()


@pytest.fixture(scope="module")
def never_computed():
    unsupported()


@pytest.mark.parametrize("user", [1, 2])
def test_fault_in_shared_fixture(faulty, user):
    pass


@pytest.mark.parametrize("user", [1, 2])
def test_unsupported_in_shared_fixture(never_computed, user):
    pass


def test_unsupported_in_requested_fixture(request):
    request.getfixturevalue("never_computed")


@pytest.fixture
def faulty_teardown():
    yield
    overrun()


def test_teardown(faulty_teardown):
    pass


@pytest.mark.real_gpu
def test_marked():
    pytest.fail("must not run")


def test_wrong_expectation():
    out = floats(1)
    fill(out, 1, 2)
    assert read(out, 1) == [3]


class Unittest(unittest.TestCase):
    @unittest.expectedFailure
    def test_fault_expected_to_fail(self):
        overrun()
        self.fail()

    def test_fault_in_subtest(self):
        for count in (4, 5, 4):
            with self.subTest(count=count):
                fill(floats(4), count)

    def test_unsupported_before_subtests(self):
        unsupported()
        for number in range(2):
            with self.subTest(number=number):
                self.fail("wrong values")


class UnittestWithClassSetUp(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        unsupported()
        raise RuntimeError("the launch failed")

    def test_unsupported_in_class_1(self):
        pass

    def test_unsupported_in_class_2(self):
        pass


def test_ok_after_all_that():
    out = floats(1)
    fill(out, 1, 2)
    assert read(out, 1) == [2]
