"""Making setuptools build incrementally and strictly, and say what it built."""

import copy
import filecmp
import os
import shutil
import tempfile
from itertools import takewhile
from pathlib import Path
from typing import Any

from gpubuild.base import cache
from gpubuild.base.files import remove
from gpubuild.guest.backend import ahead, commands
from gpubuild.guest.backend.cmake_folders import CMakeFolders
from gpubuild.guest.backend.observer import Observer
from gpubuild.guest.backend.protocol import PROGRESS_PREFIX, Instructions, Observed
from gpubuild.guest.compiles.units import compiler_variables


def adapt_setuptools(instructions: Instructions, observed: Observed, observer: Observer) -> None:
    from setuptools.command.build_ext import build_ext
    from setuptools.dist import Distribution

    run_commands, build_extension = Distribution.run_commands, build_ext.build_extension
    run_command = Distribution.run_command
    build_serially: Any = getattr(build_ext, "_build_extensions_serial", None)
    cmake_folders = CMakeFolders(instructions.objects, observed, observer)
    interceptor = commands.Interceptor(instructions.objects, observed, cmake_folders)
    announced: set[str] = set()
    left: set[Path] = set()

    def run_commands_strictly(distribution: Any) -> None:
        _settle_optional(distribution, instructions, observed)
        if "bdist_wheel" in distribution.commands:
            # The wheel would get whatever an earlier build had left in build/lib.
            fresh = ("gpubuild", tempfile.mkdtemp(dir=instructions.reports))
            options = distribution.get_option_dict("build")
            options["build_base"] = fresh
            for name in ("build_lib", "build_platlib", "build_purelib"):
                options.pop(name, None)
        run_commands(distribution)
        if "editable_wheel" in distribution.commands:
            _record_layout(distribution, observed)

    def run_command_losing_nothing(distribution: Any, command: str) -> None:
        run_command(distribution, command)
        editable = "editable_wheel" in getattr(distribution, "commands", ())
        if editable and command.startswith("build_"):
            _keep_unplaced(distribution, command, instructions, observed, observer, left)

    def build_in_lasting_folder(command: Any, extension: Any) -> None:
        if extension.name not in announced:
            announced.add(extension.name)
            print(f"{PROGRESS_PREFIX}compiling {extension.name}")
        observed.depends += [os.path.abspath(name) for name in extension.depends]
        # A copy, as extensions may be built in threads. Each needs its own build.ninja.
        own = copy.copy(command)
        own.build_temp = str(_object_folder(extension.name, instructions))
        own.force = True  # Otherwise setuptools goes by times, and overlooks headers.
        os.makedirs(_home(command.distribution, extension.name).parent, exist_ok=True)
        build_extension(own, extension)
        commands.note_link_results(observed)

    def build_side_by_side(command: Any) -> None:
        # A project's own build_extension may change the flags, and all would be compiled twice.
        stock = type(command).build_extension is build_in_lasting_folder
        stock = stock and ahead.has_stock_compiler(command)
        ninja_will_do = len(command.extensions) == 1 and getattr(command, "use_ninja", False)
        if stock and instructions.jobs > 1 and not ninja_will_do:
            compiles = ahead.rehearse(command, build_in_lasting_folder, interceptor)
            if len(compiles) > 1 and not ahead.compile_all(compiles, instructions.jobs):
                raise ahead.failure_of(command)
        build_serially(command)

    interceptor.install()
    build_ext._build_extensions_serial = build_side_by_side  # type: ignore[attr-defined]
    Distribution.run_commands = run_commands_strictly  # type: ignore[method-assign, assignment]
    Distribution.run_command = run_command_losing_nothing  # type: ignore[method-assign, assignment]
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
        remove(folder)
        folder.mkdir(parents=True)
        stamp.touch()
    return folder


def _keep_unplaced(
    distribution: Any,
    command: str,
    instructions: Instructions,
    observed: Observed,
    observer: Observer,
    seen: set[Path],
) -> None:
    """A command that drives CMake often installs into `build_lib`, which setuptools throws away."""
    built = Path(distribution.get_command_obj("build").build_lib or "build/lib")
    if not built.is_absolute():
        return  # Not the temporary folder of an editable build, so it may hold anything.
    build_py = distribution.get_command_obj("build_py")
    build_py.ensure_finalized()
    for file in filter(Path.is_file, built.rglob("*")):
        parts = file.relative_to(built).parts
        folders = list(takewhile(str.isidentifier, parts[:-1]))
        home = build_py.get_package_dir(".".join(folders))
        place = os.path.abspath(os.path.join(home, *parts[len(folders) :]))
        # build_py copies sources, and may alter them on the way.
        is_result = command != "build_py" and file not in seen
        seen.add(file)
        with observer.looking_away():
            hidden = is_result and os.path.isfile(place) and not filecmp.cmp(file, place, False)
        if hidden:
            observed.hidden.append(place)
        elif not os.path.lexists(place):
            copy = os.path.join(instructions.reports, f"unplaced-{cache.digest(place)}")
            observed.unplaced[place] = shutil.copy(file, copy)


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
