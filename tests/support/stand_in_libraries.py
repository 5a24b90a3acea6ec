"""Tiny libraries that stand in for torch's and the system's, and a module that uses them."""

import subprocess

from support.stubs import add_package

LOADS_ITS_LIBRARIES = """
import ctypes, os
from . import version
for name in {names!r}:
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib", name))
"""


def make_library(file, code, *flags):
    file.parent.mkdir(parents=True, exist_ok=True)
    command = ["c++", "-shared", "-fPIC", f"-Wl,-soname,{file.name}", "-xc++", "-", "-xnone"]
    subprocess.run([*command, *flags, "-o", file], input=code, text=True, check=True)
    return file


def make_versioned(file, *versions):
    """A library with one function in each symbol version: f0, f1 and so on."""
    script = file.with_name("versions.map")
    file.parent.mkdir(parents=True, exist_ok=True)
    script.write_text("".join(f"{name} {{ f{n}; }};" for n, name in enumerate(versions)))
    code = "".join(f'extern "C" void f{n}() {{}}' for n in range(len(versions)))
    return make_library(file, code, "-nostdlib", f"-Wl,--version-script={script}")


def make_torch(site, version="2.9.0", c10=None, cuda=None, flags=()):
    """A stub torch that, like the real one, has loaded its libc10 once it is imported."""
    names = ["libc10.so"] if c10 else []
    add_package(site, "torch", version, code=LOADS_ITS_LIBRARIES.format(names=names))
    (site / "torch/version.py").write_text(f"__version__ = {version!r}\ncuda = {cuda!r}\n")
    if c10:
        make_library(site / "torch/lib/libc10.so", c10, *flags)
    return site / "torch"


def module_source(declarations, call):
    """A `_C` that needs `call` in order to load. Python.h would only slow the compiler."""
    return f'{declarations}\nextern "C" void* PyInit__C() {{ {call}; return nullptr; }}\n'


def set_extension(repo, source, before="", **options):
    """Make `source` the whole of the project's one extension."""
    repo.write("csrc/module.cpp", source)
    arguments = "".join(f", {name}={list(map(str, value))!r}" for name, value in options.items())
    extension = f"Extension('demo._C', ['csrc/module.cpp']{arguments})"
    script = (
        f"from setuptools import Extension, setup\n{before}\nsetup(ext_modules=[{extension}])\n"
    )
    repo.write("setup.py", script)


def linked_with(*libraries):
    return {
        "libraries": [file.name.removeprefix("lib").partition(".")[0] for file in libraries],
        "library_dirs": [file.parent for file in libraries],
    }
