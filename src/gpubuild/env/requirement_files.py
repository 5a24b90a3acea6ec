"""Reading requirements, one by one or in pip's file format."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from gpubuild.errors import GpubuildError

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[\s=]*(.*)")
_LOCAL = re.compile(r"(?P<path>.*?)(?:\[(?P<extras>[^]]*)])?(?P<marker>\s*;.*)?")
_URL = re.compile(r"[\w+]+://")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_SOURCE_OPTION = re.compile(
    r"-i|--((extra-)?index-url|no-index|trusted-host|pre|(prefer|only|no)-binary)"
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

    @property
    def name(self) -> str | None:
        return canonicalize_name(self.parsed.name) if self.parsed else None

    def applies(self, markers: Mapping[str, str], extra: str = "") -> bool:
        marker = self.parsed.marker if self.parsed else None
        try:
            return marker is None or marker.evaluate({**markers, "extra": extra})
        except (LookupError, ValueError) as error:
            raise GpubuildError(
                f"cannot evaluate the marker of `{self.text}` in {self.source}",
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
        )


def parse_requirement(text: object, source: str) -> Wanted:
    try:
        parsed = Requirement(str(text))
    except InvalidRequirement as error:
        raise GpubuildError(
            f"{source} holds {text!r}, which is not a requirement",
            details=[("cause", str(error))],
            fix="write it as pip would take it, as in `numpy>=1.26`",
        ) from error
    return Wanted(str(parsed), source, parsed)


def read_file(
    file: Path, project: Path, environ: Mapping[str, str], parents: tuple[Path, ...] = ()
) -> Requirements:
    if file.resolve() in parents:
        raise GpubuildError(f"{file} includes itself", fix="remove the -r or -c line that loops")
    try:
        content = file.read_bytes()
        # PowerShell's `pip freeze >` writes UTF-16.
        text = content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except (OSError, UnicodeDecodeError) as error:
        raise GpubuildError(
            f"cannot read the requirements file {file}: {getattr(error, 'strerror', error)}",
            fix="correct the name where it is given, and save the file as UTF-8",
        ) from error
    text = re.sub(r"\$\{([A-Z0-9_]+)}", lambda match: environ.get(match[1], match[0]), text)
    result = Requirements()
    for line, comments in _entries(text):
        result += read_line(line, file, project, environ, (*parents, file.resolve()), comments)
    return result


def read_line(
    line: str,
    file: Path,
    project: Path,
    environ: Mapping[str, str],
    parents: tuple[Path, ...] = (),
    comments: str = "",
) -> Requirements:
    """What one line of `file` asks for."""
    if settings := re.search(r"\s+((--config-settings|-C)[\s=].*)", line):
        plain = read_line(line[: settings.start()], file, project, environ, parents, comments)
        return replace(plain, wanted=[replace(w, build_options=settings[1]) for w in plain.wanted])
    option = _OPTION.fullmatch(line)
    if option is None:
        return _read_requirement(line, str(file), project, comments)
    flag, value = option[1], option[2].strip("'\"")
    remote = [Wanted(line, str(file))] if _URL.match(value) else []  # Left for pip to fetch.
    if flag in ("-r", "--requirement"):
        if remote:
            return Requirements(remote)
        return read_file(file.parent / value, project, environ, parents)
    if flag in ("-c", "--constraint"):
        return Requirements(
            constraints=remote or read_file(file.parent / value, project, environ, parents).wanted
        )
    if flag in ("-e", "--editable"):
        return _read_location(value, str(file), project, prefix="-e ")
    if flag in ("-f", "--find-links"):
        beside = file.parent / value
        return Requirements(
            pip_options=[f"-f {shlex.quote(str(beside) if beside.exists() else value)}"]
        )
    if _SOURCE_OPTION.fullmatch(flag):
        return Requirements(pip_options=[line])
    if flag == "--require-hashes":  # Hashes are checked wherever they are given.
        return Requirements()
    raise GpubuildError(
        f"{file} has the option {flag}, which gpubuild does not take", fix="remove it"
    )


def _entries(text: str) -> list[tuple[str, str]]:
    """Each logical line, with the comments on it and those indented below it."""
    entries: list[tuple[str, str]] = []
    continued = ""
    for physical in [*text.splitlines(), ""]:
        code, *comment = re.split(r"(?:^|\s)#", physical, maxsplit=1)
        line = (continued + code).strip()
        continued = line[:-1] if line.endswith("\\") else ""
        if line and not continued:
            entries.append((line, "".join(comment)))
        elif entries and comment and physical[:1].isspace():
            entries[-1] = (entries[-1][0], f"{entries[-1][1]}\n{comment[0]}")
    return entries


def _read_requirement(line: str, source: str, project: Path, comments: str) -> Requirements:
    hashes = tuple(re.findall(r"\s--hash[=\s]+(\S+)", line))
    text = re.sub(r"\s+--hash[=\s]+\S+", "", line)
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
    location = parts["path"].strip()
    if location.startswith("file:"):
        location = unquote(re.sub(r"^file:(//)?|#.*", "", location))
    if not _URL.match(location):
        path = Path(os.path.abspath(project / location))
        if path.resolve() == project.resolve():
            return Requirements(project_extras=set(re.findall(r"[\w.-]+", parts["extras"] or "")))
        location = path.as_uri()
    extras = "" if parts["extras"] is None else f"[{parts['extras']}]"
    marker = f" {parts['marker'].strip()}" if parts["marker"] else ""
    wheel = re.search(r"/([\w.]+)-[^/]+\.whl(#.*)?$", location)
    if wheel:
        wanted = parse_requirement(f"{wheel[1]}{extras} @ {location}{marker}", source)
        return Requirements([Wanted(wanted.text, source, wanted.parsed, hashes)])
    return Requirements([Wanted(f"{prefix}{location}{extras}{marker}", source, None, hashes)])
