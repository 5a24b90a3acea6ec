"""Where the compiler and the linker will look."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from gpubuild.base.errors import GpubuildError
from gpubuild.machine.host.model import Host
from gpubuild.machine.process import CommandTimeout
from gpubuild.machine.toolchain.compilers import cxx_command
from gpubuild.machine.toolchain.tools import ask

_FLAG_VARIABLES = ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "NVCC_PREPEND_FLAGS")


class SearchPaths:
    def __init__(self, host: Host, environ: Mapping[str, str]) -> None:
        self._host, self._environ = host, environ

    def has_header(self, name: str) -> bool:
        name = glob.escape(name)
        # The compiler is asked last, as that takes longer than all the other checks.
        stated = self._stated(("CPATH", "CPLUS_INCLUDE_PATH", "CUDA_INC_PATH"), "-I|-isystem")
        if _holds([*stated, self._host.prefix / "include"], name):
            return True
        return _holds(self._own_header_folders, name)

    def has_library(self, name: str) -> bool:
        """`name` is a file's whole name, or a pattern for one."""
        stated = self._stated(("LIBRARY_PATH", "LD_LIBRARY_PATH"), "-L")
        if _holds([*stated, self._host.prefix / "lib", self._host.torch.folder / "lib"], name):
            return True
        return _holds(self._own_library_folders, name)

    def has_libclang(self) -> bool:
        """Whether there is one where bindgen looks."""
        environ, names = self._environ, ("libclang.so*", "libclang-[0-9]*.so*")
        if stated := environ.get("LIBCLANG_PATH"):  # It then looks nowhere else.
            return os.path.isfile(stated) or any(_holds([Path(stated)], name) for name in names)
        folders = [*Path("/usr").glob("lib*/llvm*/lib*"), *Path("/usr").glob("local/llvm*/lib*")]
        tool = shutil.which(environ.get("LLVM_CONFIG_PATH") or "llvm-config", path=environ["PATH"])
        folders += Path(tool).resolve().parents[1].glob("lib*") if tool else ()
        return any(_holds(folders, name) or self.has_library(name) for name in names)

    def _stated(self, lists: tuple[str, ...], option: str) -> list[Path]:
        folders = [entry for name in lists for entry in self._environ.get(name, "").split(":")]
        for name in _FLAG_VARIABLES:
            with suppress(ValueError):
                words = "\0".join(["", *shlex.split(self._environ.get(name, ""))])
                folders += re.findall(rf"\0(?:{option})\0?([^\0]+)", words)
        return [Path(folder) for folder in folders if folder]

    @cached_property
    def _own_header_folders(self) -> list[Path]:
        said = self._ask("-E", "-v", "-x", "c++", os.devnull)
        return [*map(Path, re.findall(r"^ (/.*)$", said, re.MULTILINE)), Path("/usr/include")]

    @cached_property
    def _own_library_folders(self) -> list[Path]:
        listed = re.findall(r"^libraries: =?(.*)$", self._ask("-print-search-dirs"), re.MULTILINE)
        folders = [Path(entry) for line in listed for entry in line.split(":")]
        return [*folders, Path("/usr/local/lib"), Path("/usr/local/lib64")]  # The linker's own.

    def _ask(self, *arguments: str) -> str:
        try:
            command = [*cxx_command(self._environ), *arguments]
            said = ask(command, {**self._environ, "LC_ALL": "C"})
        except CommandTimeout:
            raise  # What it would have found is unknown, and not missing.
        except GpubuildError:
            return ""  # The check of the compiler reports it.
        return f"{said.stdout}\n{said.stderr}"


def _holds(folders: Iterable[Path], name: str) -> bool:
    return any(glob.glob(name, root_dir=folder) for folder in folders)
