"""junit.xml: one test suite for each lane."""

from collections.abc import Sequence
from typing import Any

from gpubuild.running.records import LaneRecord, Result
from gpubuild.running.text import printable
from gpubuild.running.verdict import Verdict, describe_gpus


def junit_xml(session: str, lanes: Sequence[LaneRecord], verdict: Verdict) -> str:
    junit = _junitparser()
    document = junit.JUnitXml(session)
    for lane in lanes:
        suite = junit.TestSuite(printable(f"{lane.name} {describe_gpus(lane)}"))
        suite.add_property("gpus", lane.gpus)
        results = lane.results
        if lane is lanes[0]:
            # Whoever reads only this file must still see that the run failed.
            results += [
                Result(f"gpubuild::problem {number}", "error", problem.message, str(problem))
                for number, problem in enumerate(verdict.problems, start=1)
            ]
        suite.add_testcases([_test_case(result) for result in results])
        document.append(suite)
    document.update_statistics()
    return f'<?xml version="1.0" encoding="utf-8"?>\n{document.tostring().decode()}\n'


def junit_names(node_id: str) -> tuple[str, str]:
    """The class name and name that pytest's own report gives, so that CI keeps a test's history."""
    address, bracket, parameters = node_id.partition("[")
    path, *names = address.split("::")
    *parents, name = [path.removesuffix(".py").replace("/", "."), *names]
    return ".".join(parents), name + bracket + parameters


def _test_case(result: Result) -> Any:
    junit = _junitparser()
    classname, name = junit_names(printable(result.id))
    case = junit.TestCase(name, classname, round(result.seconds, 3))
    if result.properties:
        properties = junit.Properties()
        for key, value in result.properties.items():
            properties.add_property(junit.Property(printable(key), printable(value)))
        case.append(properties)
    if result.outcome != "passed":
        kinds = {"failed": junit.Failure, "error": junit.Error, "not_run": junit.Error}
        element = kinds.get(result.outcome, junit.Skipped)(
            printable(result.message), result.outcome
        )
        element.text = printable(result.details)
        case.append(element)
    if result.output:
        case.system_out = printable(result.output)
    return case


def _junitparser() -> Any:
    import junitparser  # Late: a build that has nothing to do should not pay for it.

    return junitparser
