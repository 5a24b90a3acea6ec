"""Recording the files, folders, variables and programs that a build's Python code uses."""

import functools
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from gpubuild.guest.backend import programs
from gpubuild.guest.backend.protocol import (
    BUILD_VARIABLE,
    Instructions,
    Observed,
    kind_of,
    listing_of,
)

_TRANSIENT = ("/proc/", "/sys/", "/dev/")
_REPLACING = os.O_WRONLY | os.O_TRUNC
_PATH_TESTS = (
    (os.path, ("exists", "isfile", "isdir")),
    (Path, ("exists", "is_file", "is_dir")),
)


class Observer:
    def __init__(self, instructions: Instructions, observed: Observed) -> None:
        self._observed = observed
        self._worktree = os.path.join(instructions.worktree, "")
        self._not_sources = (*(os.path.join(f, "") for f in instructions.not_sources), *_TRANSIENT)
        self._links: list[str] = []
        self._busy = threading.local()
        self._handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "os.rename": lambda _, target, *rest: self._opened(target, "w", _REPLACING),
            "os.system": lambda _: self._started("sh", ["sh"], None, None),
            "os.symlink": self._linked,
            "os.link": self._linked,
            "os.fork": self._forked,
            "subprocess.Popen": self._started,
        }

    def start(self) -> None:
        sys.addaudithook(self._audit)
        self._spy(type(os.environ), "__getitem__", lambda _, name: self._variable_read(name))
        self._spy(type(os.environ), "__iter__", lambda _: self._variables_listed())
        for owner, names in _PATH_TESTS:
            for name in names:
                self._spy(owner, name, self._tested)

    def finish(self) -> None:
        """Add the imported modules, whose source is not opened when their bytecode is cached."""
        self._busy.now = True
        self._observed.kinds |= {link: kind_of(link) for link in self._links}
        if "multiprocessing.popen_fork" in sys.modules:  # Every start method imports this.
            self._forked()
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and self._is_project_code(os.path.abspath(file)):
                self._observed.read.append(os.path.abspath(file))

    def project_is_calling(self) -> bool:
        """Whether the nearest caller, outside the standard library, is the project's own code."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if "importlib" in package:
                return False
            if package not in sys.stdlib_module_names and "gpubuild" not in package:
                file = frame.f_globals.get("__file__")
                if file is None:  # `python -c`, as a CMakeLists.txt runs it.
                    return package == "__main__"
                return self._is_project_code(os.path.abspath(file))
            frame = frame.f_back
        return False

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """For what the hooks themselves do among the project's files."""
        before, self._busy.now = getattr(self._busy, "now", False), True
        try:
            yield
        finally:
            self._busy.now = before

    def _audit(self, event: str, arguments: tuple[object, ...]) -> None:
        if event in self._handlers:
            self._note(self._handlers[event], *arguments)

    def _spy(self, owner: object, name: str, handler: Callable[..., None]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def spied(*arguments: Any, **options: Any) -> Any:
            self._note(handler, *arguments)
            return original(*arguments, **options)

        setattr(owner, name, spied)

    def _note(self, handler: Callable[..., None], *arguments: object) -> None:
        if getattr(self._busy, "now", False):
            return
        self._busy.now = True
        try:
            handler(*arguments)
        finally:
            self._busy.now = False

    def _opened(self, file: object, _mode: object, flags: int) -> None:
        path = self._outside_envs(file)
        if path is None or path.endswith(".pyc"):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            observed = self._observed
            builds_on = path in observed.read or not flags & os.O_TRUNC
            edits = builds_on and os.path.isfile(path) and path not in observed.written
            (observed.edited if edits else observed.written).append(path)
        elif self._is_source(path) or self.project_is_calling():
            self._observed.read.append(path)

    def _linked(self, _: object, link: object, *rest: object) -> None:
        """The cache keeps no links, so a worktree that lacks this one has to run the build."""
        path = self._outside_envs(link)
        if path and self.project_is_calling():
            self._links.append(path)

    def _listed(self, folder: object) -> None:
        path = self._outside_envs("." if folder is None else folder)
        if path and self.project_is_calling():
            self._observed.listings[path] = listing_of(path)

    def _tested(self, file: object = None, *_: object) -> None:
        path = self._outside_envs(file)
        if path and self.project_is_calling():
            self._observed.kinds[path] = kind_of(path)

    def _variable_read(self, name: object) -> None:
        if isinstance(name, str | bytes) and self.project_is_calling():
            self._observed.variables.append(os.fsdecode(name))

    def _variables_listed(self) -> None:
        self._observed.listed_variables |= self.project_is_calling()

    def _forked(self) -> None:
        """A worker ends without running the exit handler that would report what it read."""
        self._observed.ran_unknown_program = True

    def _started(self, _: object, arguments: Any, folder: Any, env: Any) -> None:
        command = [os.fsdecode(word) for word in arguments]
        cwd = os.path.abspath(os.fsdecode(folder or "."))
        observed = self._observed
        observed.ran_cargo |= os.path.basename(command[0]) == "cargo"
        named = list(filter(None, map(self._outside_envs, programs.files_named(command, cwd))))
        observed.read += named
        if programs.is_git_query(command):
            observed.git_queries[str([cwd, *command])] = [cwd, *command]
        elif programs.is_understood(command):
            observed.ran_unknown_program |= programs.compiles(command, named)
        elif not _is_observed_python(command, env):
            observed.ran_unknown_program = True

    def _outside_envs(self, file: object) -> str | None:
        if not isinstance(file, str | bytes | os.PathLike):
            return None
        path = os.path.abspath(os.fsdecode(file))
        return None if f"{path}/".startswith(self._not_sources) else path

    def _is_source(self, path: str) -> bool:
        return path.startswith(self._worktree) and not path.startswith(self._not_sources)

    def _is_project_code(self, path: str) -> bool:
        """setup.py may import from above the worktree, as from the ../tools of its repository."""
        installed = "/site-packages/" in path or "/dist-packages/" in path
        return self._is_source(path) or not (installed or path.startswith(self._not_sources))


def _is_observed_python(command: list[str], env: Any) -> bool:
    """Whether this starts the env's Python in such a way that it installs these hooks too."""
    env = os.environ if env is None else env
    program = shutil.which(command[0], path=env.get("PATH", os.defpath)) or ""
    in_env = os.path.dirname(program) == os.path.dirname(sys.executable)
    is_python = os.path.basename(program).startswith("python")
    return in_env and is_python and BUILD_VARIABLE in env and "-S" not in command
