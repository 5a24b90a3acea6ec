"""Reading requirements, one by one or in pip's file format."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpubuild.base import input_files
from gpubuild.base.errors import GpubuildError
from gpubuild.base.settings import hints

MAX_BYTES = 16 << 20
MAX_LINES = 200_000
MAX_ENTRIES = 10_000
MAX_ENTRY_CHARACTERS = 10_000
MAX_FILES = 1000

_OPTION = re.compile(r"(--[\w-]+|-[a-zA-Z])(.*)")
_HASH = re.compile(r"\s--hash[=\s]+(\S+)")
_COMMENT = re.compile(r"(?:^|\s)#")
_LOCAL = re.compile(r"(?P<path>.*?)(?:\[(?P<extras>[^]]*)])?(?P<marker>\s*;.*)?")
_URL = re.compile(r"[\w+]+://")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes")
_FLAGS = (
    *("-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-f", "--find-links"),
    *("-i", "--index-url", "--extra-index-url", "--trusted-host", "--only-binary", "--no-binary"),
    *_SWITCHES,
)


@dataclass(frozen=True)
class Wanted:
    """One requirement. `parsed` is None for a bare path or URL, which only pip can name."""

    text: str
    source: str
    parsed: Requirement | None = None
    hashes: tuple[str, ...] = ()
    via: tuple[str, ...] = ()
    """What a lock file's comments say that this is needed by."""
    options: tuple[str, ...] = ()
    """The index options of the file that this came from."""
    build_options: str = ""
    relative_path: str = ""
    """From the project, if that is how it was given."""

    @property
    def name(self) -> str | None:
        return canonicalize_name(self.parsed.name) if self.parsed else None

    def applies(self, markers: Mapping[str, str], extra: str = "") -> bool:
        marker = self.parsed.marker if self.parsed else None
        try:
            return marker is None or marker.evaluate({**markers, "extra": extra})
        except (LookupError, ValueError) as error:
            raise GpubuildError(
                f"cannot evaluate the marker of {hints.shown(self.text)} in {self.source}",
                details=[("cause", str(error))],
                fix='write it as in `python_version >= "3.11"`',
            ) from error

    @property
    def local_path(self) -> Path | None:
        url = re.search(r"file://(/[^\s\[#]*)", self.text)
        return Path(unquote(url[1])) if url else None


@dataclass
class Requirements:
    wanted: list[Wanted] = field(default_factory=list)
    constraints: list[Wanted] = field(default_factory=list)
    pip_options: list[str] = field(default_factory=list)
    project_extras: set[str] = field(default_factory=set)
    """Extras of the project itself, asked for as `.[name]`."""
    names_project: bool = False
    files: list[Path] = field(default_factory=list)
    """Those that were read for `wanted`, whether or not they hold any."""
    constraint_files: list[Path] = field(default_factory=list)

    def scoped(self) -> "Requirements":
        """Tie the index options to the requirements beside them, so that they reach no others."""
        wanted = [replace(entry, options=tuple(self.pip_options)) for entry in self.wanted]
        return replace(self, wanted=wanted, pip_options=[])

    def __add__(self, other: "Requirements") -> "Requirements":
        return Requirements(
            self.wanted + other.wanted,
            self.constraints + other.constraints,
            self.pip_options + other.pip_options,
            self.project_extras | other.project_extras,
            self.names_project or other.names_project,
            self.files + other.files,
            self.constraint_files + other.constraint_files,
        )


def parse_requirement(text: object, source: str) -> Wanted:
    try:
        parsed = Requirement(str(text))
    except (InvalidRequirement, RecursionError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else str(error)
        raise GpubuildError(
            f"{source} holds {hints.shown(text)}, which is not a requirement",
            details=[("cause", cause.partition("\n")[0]), *hints.odd_character(text)],
            fix="write it as pip would take it, as in `numpy>=1.26`",
        ) from error
    return Wanted(str(parsed), source, parsed)


def read_file(file: Path, project: Path, environ: Mapping[str, str]) -> Requirements:
    return _Reader(project, environ).file(file)


def read_line(line: str, file: Path, project: Path, environ: Mapping[str, str]) -> Requirements:
    """What one line of `file` asks for."""
    return _Reader(project, environ).line(line, file)


class _Reader:
    """Reads one file with those that it includes. The limits are on all of them together."""

    def __init__(self, project: Path, environ: Mapping[str, str]) -> None:
        self._project = project
        self._environ = environ
        self._open: list[str] = []
        self._files = self._characters = self._entries = 0

    def file(self, file: Path) -> Requirements:
        text = input_files.read_text(file, "the requirements file", MAX_BYTES)
        if (identity := os.path.realpath(file)) in self._open:
            raise GpubuildError(
                f"{file} includes itself", fix="remove the -r or -c line that loops"
            )
        self._open.append(identity)
        self._files += 1
        self._characters += len(text)
        self._require(len(self._open), input_files.MAX_DEPTH, "levels of included files")
        self._require(self._files, MAX_FILES, "included files")
        self._require(self._characters, MAX_BYTES, "characters")
        self._require(max(text.count("\n"), text.count("\r")), MAX_LINES, "lines in a file")
        text = re.sub(r"\$\{([A-Z0-9_]+)}", lambda name: self._environ.get(name[1], name[0]), text)
        entries = list(islice(_entries(text), MAX_ENTRIES + 1))
        self._entries += len(entries)
        self._require(self._entries, MAX_ENTRIES, "entries")
        result = Requirements(files=[file])
        for line, comments in entries:
            result += self.line(line, file, comments)
        self._open.pop()
        return result

    def _require(self, count: int, most: int, what: str) -> None:
        if count > most:
            raise GpubuildError(
                f"the requirements in {self._open[0]} are past the limit of {most:,} {what}",
                fix="check that it is the right file",
            )

    def line(self, line: str, file: Path, comments: str = "") -> Requirements:
        if len(_HASH.sub("", line).rstrip()) > MAX_ENTRY_CHARACTERS or "\0" in line:
            problem = "a NUL" if "\0" in line else f"more than {MAX_ENTRY_CHARACTERS:,} characters"
            raise GpubuildError(
                f"{file} has an entry with {problem}", fix="check that it is the right file"
            )
        if settings := re.search(r"\s((--config-settings|-C)[\s=].*)", line):
            plain = self.line(line[: settings.start()].rstrip(), file, comments)
            wanted = [replace(entry, build_options=settings[1]) for entry in plain.wanted]
            return replace(plain, wanted=wanted)
        if option := _OPTION.fullmatch(line):
            return self._option(_flag(option[1], file), option[2], file)
        return _read_requirement(line, str(file), self._project, comments)

    def _option(self, flag: str, rest: str, file: Path) -> Requirements:
        line, value = flag + rest, re.sub(r"^[\s=]*", "", rest).strip("'\"")
        if flag == "--require-hashes":  # Hashes are checked wherever they are given.
            return Requirements()
        if not value and flag not in _SWITCHES:
            raise GpubuildError(f"{file} has {flag} with no value", fix="put that on the same line")
        remote = [Wanted(line, str(file))] if _URL.match(value) else []  # Left for pip to fetch.
        if flag in ("-r", "--requirement"):
            return Requirements(remote) if remote else self.file(file.parent / value)
        if flag in ("-c", "--constraint"):
            limits = Requirements(remote) if remote else self.file(file.parent / value)
            return Requirements(constraints=limits.wanted, constraint_files=limits.files)
        if flag in ("-e", "--editable"):
            return _read_location(value, str(file), self._project, prefix="-e ")
        if flag in ("-f", "--find-links"):
            place = str(file.parent / value) if os.path.exists(file.parent / value) else value
            return Requirements(pip_options=[f"-f {shlex.quote(place)}"])
        return Requirements(pip_options=[line])


def _flag(written: str, file: Path) -> str:
    """The option's own spelling. pip takes the start of a long one, as in --extra-index."""
    flag = written.lower().replace("_", "-") if written.startswith("--") else written
    meant = [flag] if flag in _FLAGS else [each for each in _FLAGS if each.startswith(flag)]
    if len(meant) == 1:
        return meant[0]
    if flag == "--hash":
        fix = "end the line above with ` \\`, as a hash belongs to a requirement"
    else:
        close = hints.closest(flag.lower(), _FLAGS, cutoff=0.8)
        fix = f"did you mean `{close[0]}`?" if close else "remove it"
    raise GpubuildError(f"{file} has the option {written}, which gpubuild does not take", fix=fix)


def _entries(text: str) -> Iterator[tuple[str, str]]:
    """Each logical line, with the comments on it and those indented below it."""
    entry = ""
    comments: list[str] = []
    continued: list[str] = []
    for physical in [*text.splitlines(), ""]:
        # Joining files leaves a BOM at the start of a line.
        code, *comment = _COMMENT.split(physical.lstrip("\ufeff"), maxsplit=1)
        if code.rstrip().endswith("\\"):
            continued.append(code.rstrip()[:-1])
            continue
        line, continued = "".join([*continued, code]).strip(), []
        if line:
            if entry:
                yield entry, "\n".join(comments)
            entry, comments = line, comment
        elif physical[:1].isspace():
            comments += comment
    if entry:
        yield entry, "\n".join(comments)


def _read_requirement(line: str, source: str, project: Path, comments: str) -> Requirements:
    hashes = tuple(_HASH.findall(line))
    text = _HASH.sub("", line).rstrip()
    head = re.split(r"[;@\[]", text)[0].strip()
    if head.startswith(".") or "/" in head or head.endswith(_ARCHIVES):
        return _read_location(text, source, project, prefix="", hashes=hashes)
    wanted = parse_requirement(text, source)
    via = re.match(r"\s*via\s(.*)", comments, re.DOTALL)
    needers = tuple(filter(None, map(str.strip, re.split(r"[,\n]", via[1])))) if via else ()
    return Requirements([Wanted(wanted.text, source, wanted.parsed, hashes, needers)])


def _read_location(
    text: str, source: str, project: Path, prefix: str, hashes: tuple[str, ...] = ()
) -> Requirements:
    parts = _LOCAL.fullmatch(text)
    assert parts is not None  # Every part of the pattern is optional.
    location, relative = parts["path"].strip(), ""
    if location.startswith("file:"):
        location = unquote(re.sub(r"^file:(//)?|#.*", "", location))
    if not _URL.match(location):
        path = Path(os.path.abspath(project / location))
        if "\0" not in location and os.path.realpath(path) == os.path.realpath(project):
            own_extras = set(re.findall(r"[\w.-]+", parts["extras"] or ""))
            return Requirements(project_extras=own_extras, names_project=True)
        relative = "" if os.path.isabs(location) else os.path.normpath(location)
        location = path.as_uri()
    extras = "" if parts["extras"] is None else f"[{parts['extras']}]"
    marker = f" {parts['marker'].strip()}" if parts["marker"] else ""
    wheel = re.search(r"/([\w.]+)-[^/]+\.whl(#.*)?$", location)
    if wheel:
        wanted = parse_requirement(f"{wheel[1]}{extras} @ {location}{marker}", source)
    else:
        wanted = Wanted(f"{prefix}{location}{extras}{marker}", source)
    return Requirements([replace(wanted, hashes=hashes, relative_path=relative)])
