"""Precompiled headers for GCC, kept in the store so that files and worktrees share them."""

import json
import os
import re
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from gpubuild.base import cache, files, locks
from gpubuild.base.state import load_state, save_state
from gpubuild.building.compiler import depfiles, gcc, steps
from gpubuild.building.compiler.precompiled.prefix import (
    Resolved,
    leading_includes,
    leaves_no_pragma_in_force,
    resolve,
)
from gpubuild.building.compiler.slots import Slots
from gpubuild.building.compiler.steps import Compiled, InDoubt
from gpubuild.guest.compiles import units
from gpubuild.guest.compiles.compilation import Compilation
from gpubuild.guest.compiles.options import Options

HEAVY_BYTES = 6_000_000
"""Of the headers' text. torch's full headers come to 19 MB."""

_FORMAT = 1
_PAYS_FROM_COMPILE = 3
_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
_READS_FIRST = ("-include", "--include", "-imacros", "--imacros", "-x")
_HEADER = "prefix.h"
_CONTENTS = "headers.json"


@dataclass
class _History:
    """Of one prefix with one set of flags, in this worktree."""

    compiles: int = 0
    key: str | None = None
    """What it last resolved to, if that was asked."""
    hopeless: bool = False


class _EarlyHeader:
    """The one header that may be made before any edit, where a slow .cu file dwarfs its cost."""

    def __init__(self, options: Options) -> None:
        self._claim = Path(options.objects, "precompiled", "early")
        self.is_open = options.has_slow_cuda and not options.editing and not self._claim.exists()

    def claim(self) -> bool:
        with suppress(FileExistsError):
            if self.is_open:
                self._claim.touch(exist_ok=False)
                return True
        return False


def compile_with_header(compilation: Compilation, options: Options, slots: Slots) -> Compiled:
    if not compilation.source.endswith(_CPP_SUFFIXES) or not gcc.has_plain_flags(compilation.flags):
        raise InDoubt("not a plain C++ compile")
    source = (
        Path(compilation.path(compilation.source))
        .read_bytes()
        .decode("utf-8-sig", errors="replace")
    )
    prefix = leading_includes(source)
    if not prefix or any(flag.startswith(_READS_FIRST) for flag in compilation.flags):
        raise InDoubt("the compile does not start with #include <...>")
    command = _shared_command(compilation)
    variables = units.compiler_variables(os.environ)
    family = f"pch-{cache.digest(_FORMAT, options.compilers, command, variables, prefix)}"
    record = Path(options.objects, "precompiled", f"{family}.json")
    history = _History(**load_state(record, _FORMAT) or {})
    history.compiles += 1
    save_state(record, _FORMAT, asdict(history))
    early = _EarlyHeader(options)
    if not (options.editing or early.is_open or options.store.keys(family)):
        raise InDoubt("there is none to use, and a first build should not wait for one")
    with tempfile.TemporaryDirectory(prefix="gpubuild-pch-") as folder:
        header = _Header(compilation, options, prefix, family, Path(folder))
        if history.key not in (None, header.key):  # Headers that keep changing would never pay.
            history = _History(compiles=1)
        history.key = header.key
        try:
            return header.compile(history, early, slots, record.with_suffix(".lock"))
        finally:
            save_state(record, _FORMAT, asdict(history))


def _shared_command(compilation: Compilation) -> list[str]:
    """The compiler and flags, without what differs between worktrees and changes no header."""
    own_folder = re.compile(rf"(-f\w+-prefix-map=){re.escape(compilation.cwd)}(?=/?=)")
    flags = (flag for flag in compilation.flags if not flag.startswith("-fdiagnostics-color"))
    return [compilation.compiler, *(own_folder.sub(r"\1/worktree", flag) for flag in flags)]


class _Header:
    def __init__(
        self, compilation: Compilation, options: Options, prefix: str, family: str, scratch: Path
    ) -> None:
        self._compilation = compilation
        self._options = options
        self._prefix = prefix
        self._scratch = scratch
        compiler = gcc.identity(_shared_command(compilation), compilation.cwd, os.environ)
        self._resolved = self._resolve()
        self.key = f"{family}-{cache.digest(compiler, self._resolved.digest)}"

    def compile(
        self, history: _History, early: _EarlyHeader, slots: Slots, making_lock: Path
    ) -> Compiled:
        if self._exists():
            return self._use(history, "pch")
        editing = self._options.editing
        due = editing and history.compiles >= _PAYS_FROM_COMPILE
        if history.hopeless or self._resolved.size < HEAVY_BYTES or not (due or early.claim()):
            raise InDoubt("a header would not pay")
        with locks.unless_taken(making_lock) as alone:
            if not alone:
                raise InDoubt("another launcher is making it")
            # In a first build a spare slot is of more use to nvcc.
            with slots.spare() if editing else nullcontext(False) as side_by_side:
                tasks = [self._make, self._plain] if side_by_side else [self._make]
                made, *plain = slots.run(tasks, granted=len(tasks))
        history.hopeless = bool(made.doubt)
        if plain:
            return made._replace(status=plain[0].status)
        if made.doubt:
            raise InDoubt(made.doubt)
        return self._use(history, made.shortcut)

    def _use(self, history: _History, shortcut: str) -> Compiled:
        depfile = self._scratch / "compile.d"
        with self._options.store.reading(self.key) as entry:
            if entry is None:
                raise InDoubt("the header was evicted")
            flags = ("-include", str(entry / _HEADER), *self._compilation.flags)
            compilation = replace(self._compilation, flags=flags, depfile=str(depfile))
            finished = steps.run(compilation.command(), compilation.cwd)
            inside = json.loads((entry / _CONTENTS).read_bytes())
        if not finished.ok:
            if (plain := self._plain()).status != 0:
                return plain
            self._options.store.discard(self.key)
            history.hopeless = True
            return Compiled(0, fault=f"only its precompiled header fails: {finished.tail}")
        # GCC skips any file with the same content as a `#pragma once` file in the header.
        read = self._paths([*inside, *depfiles.names_in(depfile)])
        if not self._paths(self._resolved.inputs) <= read:
            raise InDoubt("the header hid a file")
        if self._compilation.depfile:
            depfiles.write_depfile(
                compilation.path(self._compilation.depfile),
                compilation.output,
                self._resolved.inputs,
            )
        steps.show([finished])
        return Compiled(0, shortcut)

    def _make(self) -> Compiled:
        try:
            self._options.store.add(self.key, self._fill)
        except InDoubt as doubt:
            return Compiled(0, doubt=str(doubt))
        if not self._exists():
            return Compiled(0, doubt="the cache did not take the header")
        return Compiled(0, "pch-made")

    def _fill(self, entry: Path) -> None:
        compilation, inputs = self._compilation, self._resolved.inputs
        before = {name: files.signature(compilation.path(name)) for name in inputs}
        header, depfile = self._scratch / _HEADER, self._scratch / "prefix.d"
        header.write_text(self._prefix)
        command = [compilation.compiler, *compilation.flags, "-x", "c++-header", str(header)]
        preprocessed = steps.require([*command, "-E"], compilation.cwd).stdout
        if not leaves_no_pragma_in_force(preprocessed):
            raise InDoubt("a header leaves a pragma in force")
        steps.require(
            [*command, "-MD", "-MF", depfile, "-o", entry / f"{_HEADER}.gch"], compilation.cwd
        )
        inside = [name for name in depfiles.names_in(depfile) if name != str(header)]
        if self._resolve().digest != self._resolved.digest or any(
            before.get(name) != files.signature(compilation.path(name)) for name in inside
        ):
            raise InDoubt("a header changed meanwhile")
        (entry / _CONTENTS).write_text(json.dumps(inside))
        # GCC reads this only if it rejects the precompiled form, which it would do silently.
        (entry / _HEADER).write_text("#error the precompiled header is unusable\n")

    def _plain(self) -> Compiled:
        return Compiled(steps.compile_plainly(self._compilation))

    def _exists(self) -> bool:
        return bool(self._options.store.keys(self.key))

    def _resolve(self) -> Resolved:
        return resolve(self._compilation, self._prefix, self._scratch)

    def _paths(self, names: list[str]) -> set[str]:
        return {depfiles.tidy(self._compilation.path(name)) for name in names}
