import json
import platform
import subprocess
from importlib.metadata import version

import pytest

# The part of pytest-randomly that chooses its seed.
RANDOMLY = """
def pytest_addoption(parser):
    parser.addoption("--randomly-seed", dest="randomly_seed", default="default")

def pytest_configure(config):
    config.chosen = config.getoption("randomly_seed")
"""
SEEDS = """
import os

def test_seeds(pytestconfig):
    raise ValueError(f"{os.environ['PYTHONHASHSEED']} {pytestconfig.chosen}")
"""


def report(repo):
    return json.loads((repo.folder / ".gpubuild/reports/report.json").read_text())


def git(repo, *words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    return subprocess.check_output(command, cwd=repo.folder, text=True).strip()


def test_a_report_says_what_the_run_ran_on_and_keeps_secrets_out(plain):
    plain.append(
        "pyproject.toml",
        """
        [tool.gpubuild]
        torch = "torch --index-url https://me:hunter2@example.org/simple"
        build.env = { KEY = "hunter2" }
        test.env = { WORD = "hunter2" }
        container.args = "-e A=hunter2 --env=B=hunter2 --pull=never"
        slurm.args = "--export=ALL,C=hunter2 --mem=1G"
        [tool.gpubuild.services.server]
        command = ["sh", "-c", "echo up; sleep 600", "--api-key", "hunter2"]
        ready = { log = "up" }
        env = { D = "hunter2" }
        """,
    )
    git(plain, "init", "-q")
    git(plain, "add", ".")
    git(plain, "commit", "-qm", "First")
    plain.ok("test", "--", "-n0", _GPUBUILD_IMAGE="example.org/torch:1")
    ran_on = report(plain)["ran_on"]
    assert "hunter2" not in json.dumps(ran_on)
    assert ran_on["gpubuild"] == version("gpubuild")
    assert ran_on["python"]["version"] == platform.python_version()
    assert ran_on["torch"]["version"] == ran_on["packages"]["torch"] == "2.9.0"
    assert ran_on["packages"]["pytest"] == pytest.__version__
    assert ran_on["git"] == {"commit": git(plain, "rev-parse", "HEAD"), "dirty": False}
    assert (ran_on["image"], ran_on["pytest_args"]) == ("example.org/torch:1", ["-n0"])
    assert ran_on["settings"]["test.env"] == ["WORD"]
    assert ran_on["settings"]["slurm.args"] == ["--export=ALL,C=***", "--mem=1G"]
    plain.append("tests/test_value.py", "# Edited.\n")
    plain.ok("test", "--", "-n0")
    assert report(plain)["ran_on"]["git"]["dirty"]
    assert report(plain)["ran_on"]["seed"] != ran_on["seed"]


def test_the_seed_reaches_workers_and_commands_unless_the_user_chose_another(plain):
    def failure(*arguments, **variables):
        plain.fails("test", "--", "-k", "seeds", *arguments, **variables)
        return report(plain)["lanes"][0]["tests"][0]

    plain.environ.pop("PYTHONHASHSEED", None)
    plain.write("conftest.py", RANDOMLY)
    plain.write("tests/test_seeds.py", SEEDS)
    test = failure("-n1")
    seed = report(plain)["ran_on"]["seed"]
    assert test["message"] == f"ValueError: {seed} {seed}"
    assert f"GPUBUILD_TEST_SEED={seed} " in test["reproduce"]
    test = failure("-n0", "--randomly-seed=5", PYTHONHASHSEED=7, GPUBUILD_TEST_SEED=0)
    assert test["message"] == "ValueError: 7 5"
    assert test["reproduce"].startswith("PYTHONHASHSEED=7 GPUBUILD_TEST_SEED=0 ")
