import pytest

from gpubuild.guest.mock.findings import FindingLog, MockFinding

TRAP = b'{"kind": "trap", "message": "assert", "kernel": "f()"}\n'


@pytest.fixture
def log():
    log = FindingLog()
    yield log
    log.close()


def append(log, data):
    with log.path.open("ab") as file:
        file.write(data)


def test_repeats_are_taken_once_but_count_again_later(log):
    for _ in range(2):
        append(log, TRAP * 3)
        assert log.take() == [MockFinding("trap", "assert", "f()")]
    assert log.take() == []


def test_a_line_that_is_still_being_written_waits(log):
    append(log, TRAP[:20])
    assert log.take() == []
    append(log, TRAP[20:])
    assert [str(finding) for finding in log.take()] == ["trap: kernel f(): assert"]


def test_a_damaged_line_is_a_fault(log):
    append(log, b"\xff{\n")
    assert [finding.is_fault for finding in log.take()] == [True]


def test_what_the_mock_cannot_run_is_no_fault():
    finding = MockFinding("unsupported", "wgmma", "f()")
    assert not finding.is_fault
    assert str(finding) == "needs a real GPU: wgmma (kernel f())"


def test_a_long_signature_gives_way_to_the_name():
    kernel = f"void ns::(anonymous namespace)::scale<float>({', '.join(['float const*'] * 8)})"
    assert str(MockFinding("trap", "assert", kernel)) == "trap: kernel ns::scale: assert"
