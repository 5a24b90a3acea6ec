"""What can be told before a build, with nothing compiled. `doctor` and `build` both ask."""

from collections.abc import Iterator, Sequence

from gpubuild.base import console
from gpubuild.base.settings.model import Settings
from gpubuild.building.checks import archs, compiler, driver, host, project, rust, toolkit
from gpubuild.building.checks.finding import Finding, Level, attempt
from gpubuild.building.checks.subject import Subject
from gpubuild.building.planning.toolchain import Toolchain
from gpubuild.building.sources.project import Project
from gpubuild.machine.gpus.inventory import Gpu
from gpubuild.machine.host.model import Host
from gpubuild.machine.toolchain.tools import briefly

_CHECKS = {
    "host": host.CHECKS,
    "toolkit": toolkit.CHECKS,
    "compiler": compiler.CHECKS,
    "archs": archs.CHECKS,
    "driver": driver.CHECKS,
    "project": (*project.CHECKS, *rust.CHECKS),
}
TOPICS = tuple(_CHECKS)
_SECONDS = 30


def examine(subject: Subject, topics: Sequence[str] = TOPICS) -> Iterator[tuple[str, Finding]]:
    for topic in topics:
        for check in _CHECKS[topic]:
            found, failures = attempt(list, check(subject))
            # A check that cannot be made says nothing about the build.
            unchecked = [failure.as_warning() for failure in failures]
            yield from ((topic, finding) for finding in (*(found or ()), *unchecked))


def check_before_build(
    settings: Settings, project: Project, host: Host, toolchain: Toolchain, gpus: Sequence[Gpu]
) -> None:
    cuda = toolchain.cuda
    toolkit, archs = (cuda.toolkit, cuda.archs) if cuda else (None, None)
    subject = Subject(settings, project, host, toolchain.environ, toolkit, archs, gpus)
    topics = [topic for topic in TOPICS if gpus or topic != "driver"]
    with briefly(_SECONDS):
        findings = [finding for _, finding in examine(subject, topics)]
    for finding in findings:
        if finding.level in (Level.WARNING, Level.LIKELY):
            console.warn(finding.message, fix=finding.fix, details=finding.details)
    if fatal := [finding.as_error() for finding in findings if finding.level is Level.FATAL]:
        for error in fatal[:-1]:
            console.show_error(error)
        raise fatal[-1]
