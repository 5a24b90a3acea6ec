"""gpubuild's sessions, which here build and test the example, and the checks of gpubuild itself."""

import os

import nox

import gpubuild

gpubuild.register()

NATIVE_FOLDERS = ("src", "examples", "conformance", "benchmarks")
NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".h", ".cu", ".cuh")


def install_dev_tools(session: nox.Session) -> None:
    session.install("--require-hashes", "--requirement=requirements/dev.txt")
    session.install("--no-deps", "--no-build-isolation", "--editable=.")


@nox.session(default=False, reuse_venv=True, venv_backend="virtualenv")
def selftest(session: nox.Session) -> None:
    """Run gpubuild's quick tests, which need no torch, nvcc or cargo. `-- --all` runs them all."""
    install_dev_tools(session)
    workers = len(os.sched_getaffinity(0)) + 1  # Many tests wait for a timeout or for Slurm.
    # xdist would sort the files by their number of tests, which leaves the longest ones till last.
    by_file = ("--dist=loadfile", "--no-loadscope-reorder")
    session.run("pytest", f"--numprocesses={workers}", *by_file, *session.posargs)


@nox.session(default=False, reuse_venv=True, venv_backend="virtualenv")
def lint(session: nox.Session) -> None:
    """Check formatting, types and the direction of imports."""
    install_dev_tools(session)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")
    listing = session.run("git", "ls-files", *NATIVE_FOLDERS, silent=True, external=True)
    native = [name for name in listing.splitlines() if name.endswith(NATIVE_SUFFIXES)]
    session.run("clang-format", "--dry-run", "--Werror", *native, log=False)


@nox.session(default=False, python="3.10", venv_backend="virtualenv")
def pin(session: nox.Session) -> None:
    """Compile requirements/*.txt, under the oldest Python that gpubuild supports."""
    session.install("pip-tools")
    for name, sources in (("runtime", []), ("dev", ["requirements/dev.in"])):
        session.run(
            *("pip-compile", "--quiet", "--generate-hashes", "--allow-unsafe", "--strip-extras"),
            *("--no-header", "--no-emit-options", "--no-emit-index-url", "--no-emit-find-links"),
            *(f"--output-file=requirements/{name}.txt", "pyproject.toml", *sources),
            *session.posargs,
        )
