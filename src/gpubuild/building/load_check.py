"""Run by the env's Python, away from the repo: is everything found where it should be?

Takes a JSON file, and prints a JSON line that names the first problem, if there is one.
"""

import ctypes
import importlib
import importlib.util
import json
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

ANSWER_PREFIX = "gpubuild-check "


class Misplaced(Exception):
    pass


def find_problem(request: dict[str, Any]) -> tuple[str, str] | None:
    """The module at fault, and what is wrong with it."""
    try:
        _expect_at("torch", request["torch"])
        importlib.import_module("torch")
    except Exception as error:
        return "torch", _describe(error)
    # A process for each: a package's CPU and CUDA libraries often register the same operators.
    for library in request["libraries"]:
        if _in_child(partial(_load, **library)) and (
            cause := _in_child(partial(_load_after_package, **library))
        ):
            return library["name"], cause
    for top, homes in request["packages"].items():
        if cause := _in_child(partial(_find_all, homes)):
            return top, cause
    return None


def _load(name: str, file: str, is_module: bool) -> None:
    if not is_module:
        ctypes.CDLL(file)
        return
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _load_after_package(name: str, file: str, is_module: bool) -> None:
    """Some libraries need others, which their package loads first."""
    if is_module:
        importlib.import_module(name)
        return
    if "." in name:
        importlib.import_module(name.partition(".")[0])
    ctypes.CDLL(file)


def _find_all(homes: dict[str, str]) -> None:
    for name, home in homes.items():
        _expect_at(name, home)


def _expect_at(name: str, home: str) -> None:
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise Misplaced(f"{name} cannot be found, though it should be at {home}")
    found = [*(spec.submodule_search_locations or ()), spec.origin or ""][0]
    if os.path.realpath(found) not in map(os.path.realpath, (home, f"{home}.py")):
        raise Misplaced(f"{name} comes from {found}, not from {home}")


def _in_child(action: Callable[[], None]) -> str | None:
    """Run `action` in a fork, and return how it failed."""
    with tempfile.TemporaryFile() as errors, tempfile.TemporaryFile() as outcome:
        pid = os.fork()
        if pid == 0:
            os.dup2(errors.fileno(), 2)
            try:
                action()
                os.write(outcome.fileno(), b"ok")
            except BaseException as error:
                os.write(outcome.fileno(), _describe(error).encode(errors="replace"))
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        said = os.pread(outcome.fileno(), 1 << 16, 0).decode(errors="replace")
        if said:
            return None if said == "ok" else said
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = os.pread(errors.fileno(), 1500, 0).decode(errors="replace")
        return f"the process ended ({ending})\n{last_words}".strip()


def _describe(error: BaseException) -> str:
    if isinstance(error, Misplaced):
        return str(error)
    text = "".join(traceback.format_exception_only(error)).strip()
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if f.filename != __file__ and "importlib" not in f.filename]
    return f"{text}\nat {own[-1].filename}:{own[-1].lineno}" if own else text


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as request_file:
        problem = find_problem(json.load(request_file))
    print("\n" + ANSWER_PREFIX + json.dumps(problem), flush=True)
    os._exit(0)  # Unloading torch takes as long as loading it.
