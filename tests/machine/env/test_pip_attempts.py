from gpubuild.guest.probes.pip_internals import Conflict, Failure
from gpubuild.machine.env.pip_attempts import Retries
from gpubuild.machine.process import Finished
from gpubuild.machine.requirements.stand_ins import StandIns


def test_a_build_gets_one_more_attempt_and_the_error_shows_both():
    retries, failure = Retries(StandIns({}, None)), Failure(in_build=True)
    assert retries.remedy(failure, Finished(1, "error: first"))
    assert not retries.is_isolated
    second = Finished(1, "error: second")
    assert not retries.remedy(failure, second)
    rows = retries.details(failure, second)
    assert rows == [("pip", "error: second"), ("in isolation", "error: first")]


def test_only_a_conflict_over_a_stand_in_is_tried_again_whatever_pip_prints():
    stand_ins = StandIns({"torch": "2.9.0"}, None)
    said = Finished(1, "  a 1 depends on torch==2.4\nNo module named 'torch'")

    def is_remedied(*needs):
        conflicts = tuple(Conflict("a", "1", need) for need in needs)
        return Retries(stand_ins).remedy(Failure(conflicts=conflicts), said)

    assert not is_remedied()
    assert not is_remedied("numpy<2", "torch>=2")
    assert is_remedied("torch==2.4")
    assert stand_ins.versions == {"torch": "2.4+host"}
    assert not is_remedied("torch==2.5")
