"""The error for a failed build."""

import re

from gpubuild.base.errors import GpubuildError
from gpubuild.building.diagnosis import flags, headers, isolation, libraries, memory, rust
from gpubuild.building.diagnosis.excerpts import compiler_errors, first_error, raised_at
from gpubuild.building.diagnosis.model import Explanation, FailedBuild, first_explanation
from gpubuild.building.planning.plan import Plan
from gpubuild.machine import process

_NO_SPACE = re.compile(
    r"^(?! *\d* \||.*warning).*(No space left on device|Disk quota exceeded).*", re.MULTILINE
)


def build_failure(what: str, finished: process.Finished, plan: Plan) -> GpubuildError:
    cause = first_error(finished.stdout) or finished.tail
    if finished.status < 0:
        cause = process.describe_status(finished.status)
    failure = FailedBuild(plan, finished.status, finished.stdout, cause)
    found = first_explanation(failure, _EXPLAINERS)
    rows = list(found.rows(cause)) if found else [("cause", cause)]
    if not found and (place := raised_at(finished.stdout, cause)):
        rows.append(("where", place))
    return GpubuildError(
        f"{what} failed",
        details=[*rows, ("log", str(plan.workspace.log))],
        fix=found.fix if found else "correct that error, and run again",
    )


def _full_disk(failure: FailedBuild) -> Explanation | None:
    text = failure.headline if any(compiler_errors(failure.cause)) else failure.output
    if line := _NO_SPACE.search(text):
        return Explanation(
            "a disk is full",
            "free some disk space, for the worktree and for TMPDIR, and run again",
            cause=line[0].strip(),
        )
    return None


def _missing_module(failure: FailedBuild) -> Explanation | None:
    if module := re.match(r"\w+Error: No module named '([\w.]+)'", failure.headline):
        return Explanation(
            f"the build imports {module[1]}, which neither the env nor the host has",
            "add the package that has it to `requires` in [build-system], "
            "or to `test.requirements`",
        )
    return None


_EXPLAINERS = (
    _full_disk,
    memory.killed_compiler,
    isolation.nested_build,
    rust.wrong_torch,
    rust.no_libclang,
    rust.wrong_toolchain,
    rust.no_registry,
    flags.rejected_arch,
    flags.old_standard,
    flags.new_host_compiler,
    headers.empty_submodule,
    headers.missing_header,
    libraries.not_found_by_linker,
    _missing_module,
)
