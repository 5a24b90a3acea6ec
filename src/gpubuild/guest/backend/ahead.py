"""Compiling the files of all extensions side by side, ahead of setuptools.

setuptools builds one extension at a time and, without ninja, one file at a time. So each
extension is first rehearsed, which only lists its compiles. When setuptools then asks for them,
the launcher finds that an object is current, or else compiles it as it always does.
"""

import copy
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from gpubuild.guest.backend.commands import Compile, Interceptor
from gpubuild.guest.compiles.job import SOURCE_SUFFIXES

_STOCK = ("distutils", "setuptools", "torch")


class _ReachedLink(Exception):
    pass


def rehearse(
    command: Any, build: Callable[[Any, Any], None], interceptor: Interceptor
) -> list[Compile]:
    """The compiles that `build` would start for the extensions of this build_ext command."""

    def stop(*_: object, **__: object) -> None:
        raise _ReachedLink

    compiles = []
    compiler = command.compiler
    own_link = vars(compiler).get("link_shared_object")
    compiler.link_shared_object = stop
    try:
        for extension in filter(_is_plain, command.extensions):
            # The real build meets any other error again, and reports it.
            with interceptor.listing() as listed, suppress(Exception):
                try:
                    build(command, copy.deepcopy(extension))
                except _ReachedLink:
                    compiles += listed
    finally:
        del compiler.link_shared_object
        if own_link:
            compiler.link_shared_object = own_link
    return compiles


def has_stock_compiler(command: Any) -> bool:
    """A project's own wrapper would run twice, and may expect a compile to fail."""
    steps = (getattr(command.compiler, name, None) for name in ("compile", "_compile", "spawn"))
    modules = (str(getattr(step, "__module__", "")) for step in steps if step)
    return all(module.partition(".")[0] in _STOCK for module in modules)


def failure_of(command: Any) -> Exception:
    """What the real build would raise, as a project may catch that and try other flags."""
    from setuptools.errors import CompileError

    kind = RuntimeError if getattr(command, "use_ninja", False) else CompileError
    return kind("a compile failed")


def compile_all(compiles: Iterable[Compile], jobs: int) -> bool:
    """Whether all of them went well."""
    failed, printing = threading.Event(), threading.Lock()

    def run(step: Compile) -> None:
        if failed.is_set():
            return
        done = subprocess.run(
            step.command,
            cwd=step.cwd,
            env=step.environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if done.returncode:
            failed.set()
        with printing:
            sys.stdout.buffer.write(done.stdout)
            sys.stdout.flush()

    slowest_first = sorted(compiles, key=lambda step: ".cu " not in " ".join(step.command))
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run, slowest_first))
    return not failed.is_set()


def _is_plain(extension: Any) -> bool:
    """Cython and SWIG would run twice, and a `Library` has a compiler of its own."""
    sources = map(str, extension.sources)
    usual = type(extension).__name__ != "Library" and not extension.optional
    return usual and all(source.endswith(SOURCE_SUFFIXES) for source in sources)
