"""Rust: cargo, the pinned toolchain, and what the crates in the lock file need."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from gpubuild.building.checks.finding import Finding, Level
from gpubuild.building.checks.project import has_libclang
from gpubuild.building.checks.subject import Subject, release
from gpubuild.building.sources.build_files import text_of
from gpubuild.machine.toolchain.compilers import GETTING_LIBCLANG, QUIET_RUSTUP, missing_cargo
from gpubuild.machine.toolchain.tools import ask

_PIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
_CHANNEL = re.compile(r"""\bchannel\s*=\s*["']([^"']+)|\A\s*([\w.-]+)\s*\Z""")
_LOCKED = re.compile(r'^name = "(.+)"\nversion = "(.+)"$', re.MULTILINE)
_USES_RUST = (
    r"RustExtension|RustBin|setuptools-rust\.(ext-modules|bins)"
    r"""|["']cargo["' ]|Cargo\.toml|corrosion"""
)
_FIRST_TCH_FOR_TORCH_2 = 13  # Since then, each minor release of tch follows one of torch.


def _level_for_cargo(subject: Subject) -> Level | None:
    """Of something that keeps cargo from working. None if the build has no use for it."""
    project = subject.project
    if subject.settings.cargo_install or project.tool == "cargo":
        return Level.FATAL
    if not any(name.endswith((".rs", "Cargo.toml", "Cargo.lock")) for name in project.files):
        return None
    if not subject.where(_USES_RUST):
        return Level.WARNING if {"Cargo.toml", "Cargo.lock"} & {*project.files} else None
    return Level.WARNING if subject.where(r"optional\s*=\s*(True|true)") else Level.LIKELY


def _cargo(subject: Subject) -> Iterator[Finding]:
    settings, project, path = subject.settings, subject.project, subject.environ["PATH"]
    level = _level_for_cargo(subject)
    if level is None:
        return
    if shutil.which("cargo", path=path) is None:
        needed_by = "the `build.cargo-install` setting" if settings.cargo_install else "the project"
        yield Finding.of(missing_cargo(needed_by), level)
        return
    environ = {**subject.environ, **QUIET_RUSTUP}  # A build has let rustup try already.
    said = ask(["cargo", "--version"], environ, project.folder)
    file, pin = _pin(project.folder)
    if not said.ok:
        yield Finding(
            level,
            f"the Rust toolchain {pin}, which {file} pins, is not installed"
            if pin and "not installed" in said.stderr
            else "cargo does not run",
            f"rustup toolchain install {shlex.quote(pin)}" if pin else "rustup default stable",
            [("cargo", said.tail.strip())],
        )
    elif pin and not _could_be(pin, said.stdout):
        yield Finding(
            Level.LIKELY if pin.startswith("nightly") else Level.WARNING,
            f"{file} pins Rust {pin}, and this is {said.stdout.strip()}",
            "unset RUSTUP_TOOLCHAIN"
            if environ.get("RUSTUP_TOOLCHAIN")
            else "only rustup's cargo obeys the pin: get it from https://rustup.rs, with no root",
        )


def _pin(folder: Path) -> tuple[str, str]:
    """The nearest file that pins a toolchain, and its channel."""
    for file in (above / name for above in (folder, *folder.parents) for name in _PIN_FILES):
        if channel := _CHANNEL.search(re.sub("#.*", "", text_of(file))):
            return os.path.relpath(file, folder), channel[1] or channel[2]
    return "", ""


def _could_be(pin: str, cargo_version: str) -> bool:
    if pin[0].isdigit():
        return release(pin) == release(cargo_version)
    return not pin.startswith("nightly") or "nightly" in cargo_version


def _crates(subject: Subject) -> Iterator[Finding]:
    project = subject.project
    locks = [name for name in project.own_files if os.path.basename(name) == "Cargo.lock"]
    # With no sign that the build runs cargo, they belong to a tool beside it.
    for lock in locks if locks and _level_for_cargo(subject) else ():
        crates = dict(_LOCKED.findall(text_of(project.folder / lock)))
        if "bindgen" in crates and not has_libclang(subject):
            yield Finding(
                Level.LIKELY,
                f"{lock} has bindgen, which needs libclang, and none was found",
                GETTING_LIBCLANG,
            )
        if "torch-sys" in crates:
            yield from _torch_sys(subject, lock, crates["torch-sys"])


def _torch_sys(subject: Subject, lock: str, version: str) -> Iterator[Finding]:
    torch, environ = subject.host.torch, subject.environ
    other = environ.get("LIBTORCH")
    if other and os.path.realpath(other) != os.path.realpath(torch.folder):
        yield Finding(
            Level.WARNING,
            f"LIBTORCH is {other}, and the build is against the host's torch in {torch.folder}",
            "unset LIBTORCH, so that no build script mixes the two",
        )
    wanted = _torch_wanted_by(version, subject)
    if wanted and release(wanted) != release(torch.version):
        yield Finding(
            Level.WARNING if environ.get("LIBTORCH_BYPASS_VERSION_CHECK") else Level.LIKELY,
            f"torch-sys {version} in {lock} is for torch {wanted}, "
            f"and the host has {torch.version}",
            f"use a host with torch {wanted}, or the tch release that is made for this one",
        )


def _torch_wanted_by(version: str, subject: Subject) -> str | None:
    home = Path(subject.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))
    for registry in home.glob("registry/src/*"):
        script = text_of(registry / f"torch-sys-{version}" / "build.rs")
        if stated := re.search(r'TORCH_VERSION: &str = "([\d.]+)"', script):
            return stated[1]
    series = re.match(r"0\.(\d+)\.", version)
    minor = int(series[1]) - _FIRST_TCH_FOR_TORCH_2 if series else -1
    return f"2.{minor}" if minor >= 0 else None


CHECKS = (_cargo, _crates)
