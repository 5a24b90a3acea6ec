"""`gpubuild-compile COMPILER ARGUMENTS...`: compile unless the object is current, and record it."""

import os
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path

from gpubuild.base import files
from gpubuild.base.files import remove, write_atomically
from gpubuild.building.compiler import caches, depfiles, gencodes, messages
from gpubuild.guest.compiles import units
from gpubuild.guest.compiles.job import Job, parse_job
from gpubuild.guest.compiles.options import LAUNCHER, Options
from gpubuild.machine import process

# ccache starts the compiler through the launcher again, on a miss. This variable tells that
# launcher from the first, and names the file in which it says what shortcut it took.
_BEHIND_CACHE = "_GPUBUILD_COMPILE_NOTE"
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from gpubuild.building.compiler.launcher import main; sys.exit(main(sys.argv[1:]))"
)


def write_launcher(folder: Path) -> None:
    python = shlex.join([sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parents[3])])
    write_atomically(folder / LAUNCHER, f'#!/bin/sh\nexec {python} "$@"\n')
    (folder / LAUNCHER).chmod(0o755)


def main(command: list[str]) -> int:
    options, job = Options.from_environ(), parse_job(command, os.getcwd())
    if options is None or job is None:
        os.execvp(command[0], command)
    if _BEHIND_CACHE in os.environ:
        status, shortcut = _compile_directly(job, options)
        Path(os.environ[_BEHIND_CACHE]).write_text(shortcut)
        return status
    if job.is_nvcc:
        flags = gencodes.adapted(job.flags, only_for=options.only_archs, ptx_for=options.ptx_archs)
        job = replace(job, flags=flags)
    objects, output = Path(options.objects), os.path.abspath(job.output)
    asked = replace(job, depfile=None).command()
    variables = units.compiler_variables(os.environ)
    record = units.record_of(objects, output)
    unit = units.load_unit(record)
    if not (unit and (unit.command, unit.variables) == (asked, variables) and unit.is_current()):
        remove(record)
        remove(Path(output))
        status, unit = _compile(job, options, output, asked, variables)
        if unit is None:
            return status if status >= 0 else 128 - status
        unit.save(objects)
    if job.depfile:
        # Relative, as ninja cannot read every character that a worktree's name may have.
        inside = os.path.join(options.worktree, "")
        names = (os.path.relpath(n) if n.startswith(inside) else n for n in sorted(unit.inputs))
        depfiles.write_depfile(job.depfile, job.output, names)
    return 0


def _compile(
    job: Job, options: Options, output: str, asked: list[str], variables: dict[str, str]
) -> tuple[int, units.Unit | None]:
    cwd, source = job.cwd, depfiles.tidy(job.path(job.source))
    job = replace(job, depfile=f"{job.output}.deps")
    if options.relocate:
        job = job.relocated(options.worktree)
    depfile = Path(job.path(job.depfile or ""))
    depfile.write_text("")
    started_ns, started = depfile.stat().st_ctime_ns, time.monotonic()
    cached = caches.can_serve(options.compiler_cache, nvcc=job.is_nvcc)
    run = _compile_through_cache if cached else _compile_directly
    status, shortcut = run(job, options)
    if status != 0:
        return status, None
    seconds = time.monotonic() - started
    inputs = {source, *depfiles.read_depfile(depfile, job.cwd)}
    described = units.describe_files(inputs, options.worktree, started_ns)
    described[output] = [files.signature(output) or "", ""]
    name = os.path.relpath(source, options.worktree)
    print(f"{units.COMPILED_PREFIX}{seconds:.1f} {shortcut or '-'} {name}", flush=True)
    return 0, units.Unit(cwd, asked, variables, source, output, described, seconds, shortcut)


def _compile_through_cache(job: Job, options: Options) -> tuple[int, str]:
    assert options.compiler_cache is not None
    note = Path(job.path(f"{job.output}.note"))
    note.write_text("ccache" if caches.is_ccache(options.compiler_cache) else "")
    env = caches.with_safe_mode(os.environ, options, nvcc=job.is_nvcc)
    env |= {"CCACHE_PREFIX": LAUNCHER, _BEHIND_CACHE: str(note)}
    if job.cwd == options.worktree and options.relocate:
        env["CCACHE_NOHASHDIR"] = "1"
    status = process.step([options.compiler_cache, *job.command()], env=env, cwd=Path(job.cwd))
    return status, note.read_text()


def _compile_directly(job: Job, options: Options) -> tuple[int, str]:
    """The compiler's status, and a word for the shortcut that was taken, if one was."""
    if "/cmTC_" in job.output:  # One of CMake's probes, which may fail.
        return _run_compiler(job, options)
    objects = Path(options.objects)
    with messages.readable_meanwhile(objects, depfiles.tidy(job.path(job.source))):
        status, shortcut = _run_compiler(job, options)
    messages.close_own(objects, failed=status != 0)
    return status, shortcut


def _run_compiler(job: Job, options: Options) -> tuple[int, str]:
    if options.shortcuts:
        from gpubuild.building.compiler.shortcuts import compile_with_shortcuts

        return compile_with_shortcuts(job, options)
    return process.step(job.command(), cwd=Path(job.cwd)), ""
