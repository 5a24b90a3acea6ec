"""torch's `load()` and `load_inline()`, with no stale lock and no stale library.

This runs in the worktree's env, so it can import only the standard library.
"""

import contextlib
import functools
import glob
import inspect
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gpubuild.base import console, locks
from gpubuild.guest.jit.folder import Inputs, JitFolder

_LOCK_FILE = "gpubuild.lock"
_POLL_SECONDS = 0.1


def adapt(cpp_extension: Any) -> None:
    if not hasattr(cpp_extension, "_jit_compile"):
        return
    jit = _Jit(cpp_extension)
    # Some projects call _jit_compile themselves. load_inline writes its sources before it does.
    cpp_extension._jit_compile = _wrapped(cpp_extension._jit_compile, jit.compile_and_load)
    cpp_extension.load_inline = _wrapped(cpp_extension.load_inline, jit.write_and_load)
    cpp_extension.subprocess = _Subprocess(jit.run)
    # These two write to torch's own include folder, which is the host's.
    cpp_extension._check_and_build_extension_h_precompiler_headers = lambda *_, **__: None
    cpp_extension.remove_extension_h_precompiler_headers = lambda: None


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.descriptors: dict[Path, int] = {}


class _Jit:
    def __init__(self, cpp_extension: Any) -> None:
        self._torch = cpp_extension
        self._held = _HeldLocks()
        self._just_built: dict[Path, Inputs] = {}
        self._loaded: dict[str, Inputs] = {}

    def write_and_load(self, call: Callable[[], Any], name: str, directory: str | None) -> Any:
        with self._locked(Path(directory or self._torch._get_build_directory(name, False))):
            return call()

    def compile_and_load(self, call: Callable[[], Any], name: str, directory: str) -> Any:
        with self._locked(Path(directory)) as folder:
            if hasattr(self._torch, "FileBaton"):
                _clear_baton(folder / "lock")
            inputs = self._loaded.pop(name, None)
            if inputs is None or not inputs.are_unchanged(os.environ):
                self._force_new_version(name)
            self._just_built.pop(folder, None)
            result = call()
            if inputs := self._just_built.pop(folder, inputs):
                self._loaded[name] = inputs
            return result

    def run(self, command: Sequence[str], *arguments: Any, **options: Any) -> Any:
        folder = Path(options.get("cwd") or "").resolve()
        if command[0] != "ninja" or folder not in self._held.descriptors:
            return subprocess.run(command, *arguments, **options)
        # ninja and the compilers share the lock, because they outlive a Python that is killed.
        options["pass_fds"] = [self._held.descriptors[folder]]
        build = JitFolder(folder, options.get("env") or os.environ)
        build.prepare()
        try:
            return subprocess.run(command, *arguments, **options)
        finally:
            self._just_built[folder] = build.record()

    def _force_new_version(self, name: str) -> None:
        """torch builds once in a process, even if that build failed or a header has changed."""
        entries = self._torch.JIT_EXTENSION_VERSIONER.entries
        if name in entries:
            entries[name] = entries[name]._replace(hash=None)

    @contextlib.contextmanager
    def _locked(self, directory: Path) -> Iterator[Path]:
        """Hold an OS lock from writing the sources to loading the library."""
        folder, held = directory.resolve(), self._held.descriptors
        if folder in held:
            yield folder
            return
        with locks.locked(folder / _LOCK_FILE, f"another build in {folder}") as descriptor:
            held[folder] = descriptor
            try:
                yield folder
            finally:
                del held[folder]
                locks.unlock(descriptor)  # A compiler cache's server may have it open.


class _Subprocess:
    """The subprocess module as cpp_extension sees it."""

    def __init__(self, run: Callable[..., Any]) -> None:
        self.run = run

    def __getattr__(self, name: str) -> Any:
        return getattr(subprocess, name)


def _wrapped(function: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        given = signature.bind(*arguments, **options).arguments
        original = functools.partial(function, *arguments, **options)
        return wrapper(original, given["name"], given.get("build_directory"))

    return call


def _clear_baton(baton: Path) -> None:
    """Up to 2.13, torch waits for as long as this file exists, even if its owner was killed."""
    if _is_open(baton):  # By a Python outside the env, which does not take the OS lock.
        console.say("wait", f"for the process that holds {baton}")
        while _is_open(baton):
            time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # Its owner closes it, and then removes it.
    baton.unlink(missing_ok=True)


def _is_open(file: Path) -> bool:
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*") if file.exists() else ():
        with contextlib.suppress(OSError):
            if os.readlink(descriptor) == str(file):
                return True
    return False
