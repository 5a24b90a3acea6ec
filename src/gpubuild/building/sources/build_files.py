"""What the text of a project's build files shows. CMake and Meson cannot be watched as they run."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from gpubuild.base.source_tree import NATIVE_SUFFIXES
from gpubuild.building.sources.project import Project

_CONFIGURATION = re.compile(r"CMakeLists\.txt|.*\.cmake|meson[._].*|pyproject\.toml|build\.rs")
_CUSTOM_STEP = re.compile(r"custom_(command|target)|ExternalProject|generator\s*\(", re.IGNORECASE)
_MESON_READS = re.compile(r"fs\.read|run_command|custom_target|configure_file")
_VARIABLE = re.compile(r"ENV\{(\w+)}")
_OTHER_CONFIGURATION = re.compile(r"setup\.cfg|(GNU)?[Mm]akefile|.*\.mk")
_READ_WITH_SETUPTOOLS = ("pyproject.toml", "setup.cfg", "build.rs")
_RUNS_ANOTHER_TOOL = re.compile(r"""cmake|meson|skbuild|["']g?make\b""", re.IGNORECASE)
_NOT_THE_BUILD = re.compile(
    r"(^|/)(third[_-]?party|3rd[_-]?party|vendor(ed)?|extern(als?)?|_?deps|submodules|subprojects"
    r"|tests?|examples?|samples|bench(marks?)?|docs?)/",
    re.IGNORECASE,
)
# Strings are matched too, and kept, so that a `#` inside one starts no comment.
_STRING = r"""(?P<kept>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
_DOCSTRING = r"""(?:\A|(?<=[^(,=+\[\\\s]))\s*^[ \t]*r?(?P<quote>"{3}|'{3})(?s:.*?)(?P=quote)"""
_COMMENTS = {
    ".py": re.compile(rf"{_DOCSTRING}|{_STRING}|#.*", re.MULTILINE),
    ".rs": re.compile(rf"{_STRING}|//.*|/\*(?s:.*?)\*/"),
}
_HASH_COMMENTS = re.compile(rf"{_STRING}|#\[(?P<level>=*)\[(?s:.*?)](?P=level)]|#.*")
_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*|.*)", re.MULTILINE)


def text_of(file: Path, most: int = 1 << 24) -> str:
    """The start of a file. One that cannot be read has nothing to tell."""
    try:
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                return stream.read(most)
    except OSError:
        pass
    return ""


def lines_matching(project: Project, pattern: re.Pattern[str]) -> list[tuple[str, int, str]]:
    """(file, line, text) of each line of the project's own build files in which `pattern` is found.

    Comments do not count, nor do the folders of third parties, tests and examples.
    """
    return lines_in(own_build_files(project), pattern)


def lines_in(files: Mapping[str, str], pattern: re.Pattern[str]) -> list[tuple[str, int, str]]:
    anywhere = re.compile(pattern.pattern, pattern.flags | re.MULTILINE)
    return [
        (name, number, line.strip())
        for name, code in files.items()
        if anywhere.search(code)  # Far quicker than line by line, and most files have no match.
        for number, line in enumerate(code.split("\n"), 1)
        if pattern.search(line)
    ]


def own_build_files(project: Project) -> dict[str, str]:
    """Name -> text without comments. setup.py is first."""
    own = [name for name in project.files if not _NOT_THE_BUILD.search(name)]
    scripts = [name for name in own if name.endswith(".py")]
    waiting = [name for name in scripts if name == "setup.py"]
    if project.backend_path:
        waiting += _scripts_of([project.backend.partition(":")[0]], scripts)
    configuration = [
        name
        for name in own
        for base in [os.path.basename(name)]
        if _CONFIGURATION.fullmatch(base) or _OTHER_CONFIGURATION.fullmatch(base)
    ]
    if project.tool != "setuptools":
        waiting += configuration
    else:
        waiting += [name for name in configuration if name.endswith(_READ_WITH_SETUPTOOLS)]
    texts: dict[str, str] = {}
    for name in waiting:  # It grows by the scripts that each file names or imports.
        if name in texts or not (project.folder / name).is_file():
            continue
        code = texts[name] = _without_comments(name, project)
        if name.endswith(".py"):
            waiting += _scripts_of(_modules_imported(code), scripts)
        # A CMakeLists.txt beside a setup.py is often only for users of the C++ library.
        if name.endswith((".py", ".rs", "pyproject.toml")) and _RUNS_ANOTHER_TOOL.search(code):
            waiting += configuration
        if name.endswith((".py", ".cmake", "CMakeLists.txt")):
            named = set(re.findall(r"[\w-]+\.py\b", code)) - {"__init__.py", "setup.py"}
            waiting += [script for script in scripts if os.path.basename(script) in named]
    return texts


def _without_comments(name: str, project: Project) -> str:
    text = text_of(project.folder / name)
    comments = _COMMENTS.get(os.path.splitext(name)[1], _HASH_COMMENTS)
    return comments.sub(lambda found: found["kept"] or "\n" * found[0].count("\n"), text)


def _modules_imported(code: str) -> list[str]:
    modules = []
    for parent, listed in _IMPORT.findall(code):
        names = re.findall(r"(?:^|,)[\s(]*([\w.]+)", listed)
        modules += [parent, *(f"{parent}.{name}" for name in names)]
    return list(filter(None, (module.strip(".") for module in modules)))


def _scripts_of(modules: list[str], scripts: list[str]) -> list[str]:
    """In any folder, since a setup.py often adds one to sys.path."""
    ends = tuple(
        f"/{module.replace('.', '/')}{end}" for module in modules for end in (".py", "/__init__.py")
    )
    return [script for script in scripts if f"/{script}".endswith(ends)]


def python_files_named(project: Project) -> list[str]:
    """The Python files that the configuration names, and so may read or run."""
    # Meson names every file that it installs, which says nothing unless it also reads some.
    texts = (t for name, t in _texts(project) if "meson" not in name or _MESON_READS.search(t))
    named = {word for text in texts for word in re.findall(r"[\w.-]+\.py\b", text)}
    return [name for name in project.files if os.path.basename(name) in named]


def variables_named(project: Project) -> set[str]:
    return {name for _, text in _texts(project) for name in _VARIABLE.findall(text)}


def needs_clean_folder(changed: str, project: Project) -> bool:
    """Whether CMake or Meson might not act on this change in a folder that they have used."""
    if _CONFIGURATION.fullmatch(os.path.basename(changed)):
        return True
    # A custom step need not declare what it reads.
    return not changed.endswith(NATIVE_SUFFIXES) and any(
        _CUSTOM_STEP.search(text) for _, text in _texts(project)
    )


def _texts(project: Project) -> Iterator[tuple[str, str]]:
    for name in project.files:
        base, file = os.path.basename(name), project.folder / name
        if _CONFIGURATION.fullmatch(base) and file.is_file():
            yield base, file.read_text(errors="replace")
