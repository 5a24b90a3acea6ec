"""Workers that die or arrive at the moments that xdist does not expect."""

import pytest

# execnet starts a worker with -c. This ends the chosen ones at once, or once they have answered.
DYING = """
import os, sys

if sys.orig_argv[-2] == "-c":
    with open("starts", "a") as file:
        file.write(".")
    if os.path.getsize("starts") in {starts}:
        if {early}:
            os._exit(9)
        sys.addaudithook(lambda event, arguments: event == "os.putenv" and os._exit(9))
"""


def kill_at_start(project, starts, early=True):
    (project.stand_ins / "sitecustomize.py").write_text(DYING.format(starts=starts, early=early))


@pytest.mark.parametrize("early", [True, False], ids=["silent", "connected"])
def test_a_first_worker_or_a_replacement_that_dies_as_it_starts_is_started_again(project, early):
    kill_at_start(project, (1, 3), early)
    project.write(test_it="def test_crashes(): os._exit(1)\ndef test_after(): pass")
    verdict = project.run(workers=1)
    assert project.outcomes() == {"test_crashes": "error", "test_after": "passed"}
    assert not verdict.problems
    assert (project.root / "starts").read_text() == "...."


def test_workers_that_always_die_as_they_start_fail_the_run_and_say_so(project):
    kill_at_start(project, range(100))
    project.write(test_it="def test_it(): pass")
    verdict = project.run(workers=1)
    assert "a worker died as it started" in verdict.problems[0].message


def test_a_worker_that_was_sent_away_may_finish_collecting_after_another_dies(project):
    project.write(
        conftest="""
WORKER = os.environ.get("PYTEST_XDIST_WORKER")

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)

def announce(name):
    open(name, "w").close()

# gw2 replaces gw0, and is ready only once every test has been handed out.
if WORKER == "gw2":
    wait_for("handed out")
elif WORKER == "gw3":
    wait_for("gw2 left")

def pytest_testnodeready(node):
    announce(f"{node.gateway.id} ready")

def pytest_testnodedown(node):
    announce(f"{node.gateway.id} left")

def pytest_collectstart():
    if WORKER == "gw2":
        wait_for("gw1 left")

def pytest_runtest_call(begun=[]):
    begun.append(1)
    if WORKER == "gw0":
        os._exit(1)
    if WORKER == "gw1" and len(begun) == 1:
        wait_for("gw0 left")
    elif WORKER == "gw1" and len(begun) == 3:
        announce("handed out")
        wait_for("gw2 ready")
        os._exit(1)
""",
        test_it="@pytest.mark.parametrize('n', range(5))\ndef test_it(n): pass",
    )
    project.set(timeout=60)
    verdict = project.run(workers=2)
    assert sorted(project.outcomes().values()) == ["error"] * 2 + ["passed"] * 3
    assert not verdict.problems
