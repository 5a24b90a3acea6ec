"""Making setuptools build incrementally and strictly, and say what it built."""

import copy
import os
from pathlib import Path
from typing import Any

from gpubuild import cache
from gpubuild.building.compiler.units import compiler_variables
from gpubuild.building.hooks import commands
from gpubuild.building.hooks.protocol import PROGRESS_PREFIX, Instructions, Observed


def adapt_setuptools(instructions: Instructions, observed: Observed) -> None:
    from setuptools.command.build_ext import build_ext
    from setuptools.dist import Distribution

    run_commands, build_extension = Distribution.run_commands, build_ext.build_extension

    def run_commands_strictly(distribution: Any) -> None:
        _settle_optional(distribution, instructions, observed)
        run_commands(distribution)
        if "editable_wheel" in distribution.commands:
            _record_layout(distribution, observed)

    def build_in_lasting_folder(command: Any, extension: Any) -> None:
        print(f"{PROGRESS_PREFIX}compiling {extension.name}")
        observed.depends += [os.path.abspath(name) for name in extension.depends]
        # A copy, as extensions may be built in threads. Each needs its own build.ninja.
        own = copy.copy(command)
        own.build_temp = str(_object_folder(extension.name, instructions))
        own.force = True  # Otherwise setuptools goes by times, and overlooks headers.
        os.makedirs(_home(command.distribution, extension.name).parent, exist_ok=True)
        build_extension(own, extension)
        commands.note_link_results(observed)

    commands.intercept_commands(instructions.objects, observed)
    Distribution.run_commands = run_commands_strictly  # type: ignore[method-assign, assignment]
    build_ext.build_extension = build_in_lasting_folder  # type: ignore[method-assign, assignment]


def _settle_optional(distribution: Any, instructions: Instructions, observed: Observed) -> None:
    """`optional` also hides compile errors, so it counts only where there is no cargo."""
    rust = getattr(distribution, "rust_extensions", None) or []
    if not instructions.has_cargo:
        observed.need_cargo += [extension.name for extension in rust if not extension.optional]
        if observed.need_cargo:
            raise SystemExit("cargo was not found")
        observed.left_out += [extension.name for extension in rust]
        distribution.rust_extensions = rust = []
    for extension in [*rust, *(distribution.ext_modules or ())]:
        extension.optional = False


def _object_folder(extension: str, instructions: Instructions) -> Path:
    """A folder whose objects were all made under the variables as setup.py has left them."""
    key = cache.digest(compiler_variables(os.environ))
    folder = Path(instructions.objects, "setuptools", extension)
    stamp = folder / f"variables-{key}"
    if not stamp.exists():
        cache.remove(folder)
        folder.mkdir(parents=True)
        stamp.touch()
    return folder


def _record_layout(distribution: Any, observed: Observed) -> None:
    extensions = [ext.name for ext in distribution.ext_modules or () if ext.sources]
    if distribution.ext_package:
        extensions = [f"{distribution.ext_package}.{name}" for name in extensions]
    for rust in getattr(distribution, "rust_extensions", None) or ():
        if type(rust).__name__ != "RustBin" and rust.binding.name != "Exec":
            extensions += rust.target.values()
    modules = [*extensions, *(distribution.py_modules or ())]
    named = [name.split(".") for name in [*modules, *(distribution.packages or ())]]
    parents = {".".join(parts[:end]) for parts in named for end in range(1, len(parts))}
    build_py = distribution.get_command_obj("build_py")
    for package in {*(distribution.packages or ()), *parents} - {""}:
        observed.homes[package] = os.path.abspath(build_py.get_package_dir(package))
    observed.homes |= {name: str(_home(distribution, name)) for name in modules}
    observed.extensions += extensions


def _home(distribution: Any, module: str) -> Path:
    build_py = distribution.get_command_obj("build_py")
    build_py.ensure_finalized()
    package, _, name = module.rpartition(".")
    return Path(os.path.abspath(build_py.get_package_dir(package)), name)
