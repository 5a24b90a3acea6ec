import json
import xml.etree.ElementTree as ET

import pytest

from gpubuild.errors import GpubuildError
from gpubuild.running.junit import junit_names
from gpubuild.running.records import LaneRecord, Result
from gpubuild.running.reports import Reported, clear_reports, write_reports
from gpubuild.running.verdict import judge

AWKWARD = '<b>&"]]> é \x00 \x1b[31mred\x1b[0m \udc80\n````\n# heading'


def write(folder, *results, **fields):
    lanes = [LaneRecord("suite", "mock", ("H100",), list(results), **fields)]
    write_reports(
        folder, Reported("test_gpu", folder, folder, {}), lanes, judge(lanes, in_ci=False)
    )


def test_the_json_format_is_fixed(tmp_path):
    write(tmp_path, Result("t.py::test_a", "passed", seconds=0.25, used_gpu=True))
    test = {"id": "t.py::test_a", "outcome": "passed", "message": "", "seconds": 0.25}
    lane = {"name": "suite", "gpus": "mock", "gpu_names": ["H100"]}
    assert json.loads((tmp_path / "report.json").read_text()) == {
        "format": 1,
        "session": "test_gpu",
        "passed": True,
        "summary": "passed on mock GPUs (1 x H100): 1 passed (1 used a GPU)",
        "problems": [],
        "lanes": [{**lane, "tests": [{**test, "used_gpu": True}]}],
        "mock": None,
    }


@pytest.mark.parametrize("name", ["junit.xml", "report.json", "summary.md"])
def test_every_report_says_that_the_gpus_were_mock_ones(tmp_path, name):
    write(tmp_path, Result("t.py::test_a", "passed", used_gpu=True))
    assert "on mock GPUs" in (tmp_path / name).read_text()


def test_names_and_output_stay_text(tmp_path):
    name = f"test_a[{AWKWARD}]"
    texts = dict.fromkeys(["message", "details", "output"], AWKWARD)
    write(tmp_path, Result(f"t.py::{name}", "failed", properties={AWKWARD: AWKWARD}, **texts))
    shown = '<b>&"]]> é \\x00 red \\udc80\n````\n# heading'
    (case,) = ET.parse(tmp_path / "junit.xml").iter("testcase")
    assert case.get("name") == f"test_a[{shown}]"
    assert case.find("failure").text == case.find("system-out").text == shown
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert f"`````text\nt.py::test_a[{shown}]\n{shown}\n`````\n" in summary
    (lane,) = json.loads((tmp_path / "report.json").read_text())["lanes"]
    assert lane["tests"][0]["message"] == AWKWARD


def test_junit_totals_count_lost_tests_and_problems_as_errors(tmp_path):
    outcomes = ["passed", "failed", "not_run", "xfailed", "needs_real_gpu"]
    write(tmp_path, *(Result(f"t.py::{outcome}", outcome) for outcome in outcomes))
    root = ET.parse(tmp_path / "junit.xml").getroot()
    totals = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert totals == ["6", "1", "2", "2"]


def test_the_summary_stays_short(tmp_path):
    write(tmp_path, *(Result(f"t.py::t{n}", "failed", "x" * 5000) for n in range(500)))
    summary = (tmp_path / "summary.md").read_text()
    assert len(summary) < 25_000
    assert "480 more" in summary


@pytest.mark.parametrize(
    ("node_id", "names"),
    [
        ("a/test_b.py::TestC::test_d[x::y/z.py]", ("a.test_b.TestC", "test_d[x::y/z.py]")),
        ("a/test_b.py", ("", "a.test_b")),
    ],
)
def test_junit_names_are_those_that_pytest_gives(node_id, names):
    assert junit_names(node_id) == names


def test_a_junit_path_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(GpubuildError, match=r"cannot write the report .*file/mine\.xml"):
        write(tmp_path, junit_paths={str(tmp_path / "file" / "mine.xml")})


def test_clearing_removes_the_reports_and_nothing_else(tmp_path):
    clear_reports(tmp_path / "never made")
    write(tmp_path)
    (tmp_path / "mine.log").touch()
    clear_reports(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.log"]
