"""A library that does not load is explained, from the binaries and the process that failed."""

import subprocess

import pytest

from support.repos import path_without
from support.stand_in_libraries import (
    linked_with,
    make_library,
    make_torch,
    make_versioned,
    module_source,
    set_extension,
)
from support.stubs import add_package

C10 = "namespace c10 { void warn(int, bool) {} }"
OLD_C10 = "namespace c10 { void warn(int) {} }"
OLD_HEADER = "namespace c10 { void warn(int); }"
OLD_MODULE = module_source(OLD_HEADER, "c10::warn(1)")
WITH_STRING = "#include <string>\nnamespace c10 { void fail(const std::string&)%s }"
ANOTHER_TORCH = "made for another build of torch"


@pytest.fixture
def torch(stub_host):
    return make_torch(stub_host.site, c10=C10)


@pytest.fixture
def old_torch(tmp_path):
    folder = make_torch(tmp_path / "old", "2.2.2", c10=OLD_C10)
    (folder / "include/c10").mkdir(parents=True)
    (folder / "include/c10/warn.h").write_text(OLD_HEADER)
    return folder


def test_the_headers_of_another_torch_are_named_with_what_brought_them(
    plain, torch, old_torch, tmp_path
):
    source = module_source("#include <c10/warn.h>", "c10::warn(1)")
    set_extension(plain, source, **linked_with(torch / "lib/libc10.so"))
    no_demangler = path_without(tmp_path / "bin", "c++filt")
    said = plain.fails("build", CPATH=old_torch / "include", PATH=no_demangler)
    assert ANOTHER_TORCH in said
    assert "c10::warn(int)\n" in said
    assert "c10::warn(int, bool), in libc10.so" in said
    assert f"torch 2.2.2 in {old_torch}" in said
    assert f"torch 2.9.0 (CPU only) in {torch}" in said
    assert "the variable CPATH" in said


def test_a_downloaded_module_is_told_from_a_compiled_one(plain, torch, tmp_path):
    wheel = make_library(tmp_path / "demo-1.0+cu12torch2.2.so", OLD_MODULE)
    fetching = f"""
        import os, shutil
        from setuptools import setup
        if not os.getenv("DEMO_FORCE_BUILD"):
            print("Fetching {wheel}")
            shutil.copy("{wheel}", "demo/_C.so")
        setup()
    """
    plain.write("setup.py", fetching)
    said = plain.fails("build")
    assert ANOTHER_TORCH in said
    assert "the build copies or downloads it" in said
    assert wheel.name in said
    assert "with DEMO_FORCE_BUILD in `build.env`" in said


def test_a_tracked_library_and_a_wrapped_error(plain, torch, old_torch):
    flags = (f"-L{old_torch}/lib", "-lc10", f"-Wl,-rpath,{old_torch}/lib")
    make_library(plain.folder / "demo/libops.so", OLD_MODULE, *flags)
    for command in (["init", "-q"], ["add", "-f", "demo/libops.so"]):
        subprocess.run(["git", *command], cwd=plain.folder, check=True)
    wrapping = """
        import ctypes
        try:
            ctypes.CDLL(__path__[0] + "/libops.so")
        except OSError as error:
            raise RuntimeError("please reinstall") from error
    """
    plain.write("demo/__init__.py", wrapping)
    said = plain.fails("build")
    assert "please reinstall" in said
    assert "is tracked by git" in said
    assert f"torch 2.2.2 in {old_torch}" in said


def test_another_torchs_library_on_the_loader_path(plain, stub_host, old_torch):
    torch = make_torch(stub_host.site)
    c10 = make_library(torch / "lib/libc10.so", C10)
    source = module_source("namespace c10 { void warn(int, bool); }", "c10::warn(1, true)")
    set_extension(plain, source, **linked_with(c10))
    said = plain.fails("build", LD_LIBRARY_PATH=old_torch / "lib")
    assert f"torch 2.2.2 in {old_torch}" in said
    assert f"take {old_torch}/lib out of LD_LIBRARY_PATH" in said


def test_packages_made_for_another_torch_are_explained_in_the_tests_too(plain, stub_host, torch):
    add_package(stub_host.site, "vision", "0.17.2", ["torch==2.2.2"], "from . import _C")
    make_library(stub_host.site / "vision/_C.so", OLD_MODULE)
    with (stub_host.site / "vision-0.17.2.dist-info/RECORD").open("a") as record:
        record.write("vision/_C.so,,\n")
    hiding = "raise RuntimeError('operator audio::mix does not exist')"
    add_package(stub_host.site, "audio", "2.2.2", ["torch==2.2.2"], hiding)
    plain.write("tests/conftest.py", "import vision")
    said = plain.fails("test", "--", "-n0")
    assert "the tests could not load a library" in said
    assert "vision 0.17.2, in the host" in said
    assert "torch==2.2.2" in said
    assert "install the vision that is made for torch 2.9.0" in said

    plain.write("tests/conftest.py", "")
    plain.write("tests/test_audio.py", "import audio")
    quoted = "OSError: libz.so.9: cannot open shared object file: No such file"
    plain.write("tests/test_quoting.py", f"def test_it():\n    assert not {quoted!r}")
    said = plain.fails("test", "--", "-n0", "--continue-on-collection-errors")
    assert "audio 2.2.2, in the host" in said
    assert "install the audio that is made for torch 2.9.0" in said
    assert said.count("the tests could not load a library") == 1


def test_a_symbol_in_its_other_abi_spelling_once_torch_is_swapped(plain, stub_host):
    old_abi = ["-D_GLIBCXX_USE_CXX11_ABI=0"]
    torch = make_torch(stub_host.site, c10=WITH_STRING % "{}", flags=old_abi)
    failing = WITH_STRING % ";" + '\nvoid call() { c10::fail(""); }\n'
    source = failing + (plain.folder / "csrc/module.c").read_text().replace("VALUE * SCALE", "1")
    links = linked_with(torch / "lib/libc10.so")
    set_extension(plain, source.replace("OFFSET", "0"), extra_compile_args=old_abi, **links)
    plain.ok("build")
    make_torch(stub_host.site, c10=WITH_STRING % "{}")  # The version stays the same.
    said = plain.fails("build")
    assert "the host's torch changed" in said
    assert "the symbol exists in its other C++ ABI spelling" in said
    assert "ABI=0, and libc10.so with 1" in said
    assert "setup.py:3" in said
    assert "compile with -D_GLIBCXX_USE_CXX11_ABI=1" in said


def test_the_projects_own_symbol_is_not_blamed_on_torch(plain, torch):
    declared = "namespace at { struct Tensor {}; void scale(Tensor); }"
    set_extension(plain, module_source(declared, "at::scale({})"))
    plain.write("csrc/scale.cpp", "void at::scale(at::Tensor values) {\n}")
    said = plain.fails("build")
    assert "the project's own" in said
    assert "add csrc/scale.cpp to the extension's sources" in said
    assert ANOTHER_TORCH not in said


def test_the_runtime_that_torch_loaded_is_older_than_the_compilers(plain, stub_host, tmp_path):
    versions = [f"GLIBCXX_3.4.{number}" for number in (9, 29, 31, 32)]
    old = make_versioned(stub_host.folder / "lib/libstdc++.so.6", *versions[:2])
    new = make_versioned(tmp_path / "gcc/libstdc++.so.6", *versions)
    (stub_host.folder / "conda-meta").mkdir()
    # The module's rpath has the new one, so only the order of imports decides.
    make_torch(stub_host.site, c10='extern "C" void f0(); void f() { f0(); }', flags=rpath_to(old))
    source = module_source('extern "C" void f2(), f3();', "f2(); f3()")
    set_extension(plain, source, extra_link_args=rpath_to(new))
    said = plain.fails("build")
    assert f"{versions[3]}: {plain.folder}/demo/_C" in said
    assert f"up to {versions[1]}: {old}" in said
    assert f"conda install -p {stub_host.folder} -c conda-forge libstdcxx" in said
    assert "or use the env's compiler" in said


def rpath_to(library):
    return [library, f"-Wl,-rpath,{library.parent}"]


def test_the_runtime_of_another_cuda_is_not_offered_as_the_fix(plain, stub_host):
    make_torch(stub_host.site, cuda="13.0")
    runtime = make_library(stub_host.folder / "lib/libcudart.so.11.0", "void dummy() {}")
    set_extension(plain, module_source("void dummy();", "dummy()"), extra_objects=[runtime])
    said = plain.fails("build", CUDA_VISIBLE_DEVICES=-1)
    assert "it needs libcudart.so.11.0, and torch uses libcudart.so.13" in said
    assert "LD_LIBRARY_PATH" not in said
