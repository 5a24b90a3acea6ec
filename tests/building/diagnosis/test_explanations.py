"""Each explanation's variants and look-alikes: real tools' words, put to one project's plan."""

import ctypes
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import ninja
import pytest

from gpubuild.base.settings.loading import load_settings
from gpubuild.building.diagnosis import memory
from gpubuild.building.diagnosis.builds import build_failure
from gpubuild.building.diagnosis.loads import load_failure
from gpubuild.building.planning.archs import parse_archs
from gpubuild.building.planning.plan import make_plan
from gpubuild.building.sources.project import read_project
from gpubuild.building.tools import find_tools
from gpubuild.building.workspace import Workspace
from gpubuild.machine.host.discovery import find_host
from gpubuild.machine.limits import GIB, Limits
from gpubuild.machine.process import Finished
from gpubuild.machine.worktree import Worktree
from support.repos import Repo
from support.stand_in_libraries import make_library, make_torch, make_versioned, module_source
from support.stubs import StubHost

UNEXPLAINED = "correct that error, and run again"
C10 = """
    #include <string>
    namespace c10 { std::string name(int) { return {}; } }
    namespace at { struct T { template <class V> V* data(); }; }
    template <> long* at::T::data<long>() { return 0; }
"""
NEEDS_20 = """
#if __cplusplus < 202002L
#error C++20 or later compatible compiler is required to use ATen.
#endif
"""
KILLED = "c++: fatal error: Killed signal terminated program cc1plus"


@pytest.fixture(scope="module")
def base_plan(tmp_path_factory, toolkit):
    folder = tmp_path_factory.mktemp("plan")
    host = StubHost(folder / "host")
    release = toolkit.version.rpartition(".")[0]
    torch = make_torch(host.site, c10=C10, cuda=release, flags=["-D_GLIBCXX_USE_CXX11_ABI=0"])
    make_library(torch / "lib/libc10_cuda.so", "namespace c10::cuda { void sync() {} }")
    (torch / "include/ATen").mkdir(parents=True)
    (torch / "include/ATen/ATen.h").write_text(NEEDS_20)
    variables = {"GPUBUILD_CACHE_DIR": folder / "cache", "CUDA_HOME": toolkit.root, "MAX_JOBS": 8}
    repo = Repo(folder / "demo", "plain", host.python, **variables)
    repo.write("kernel.cu", "")
    settings = load_settings(repo.folder, repo.environ)
    project = read_project(repo.folder)
    workspace = Workspace.of(Worktree(repo.folder), find_host(settings, repo.environ), repo.folder)
    workspace.overlay.ensure(repo.environ)
    found = find_tools(settings, project, workspace.overlay, repo.environ)
    return make_plan(settings, project, workspace, found, [], repo.environ)


class Scene:
    """A project of its own, on the shared plan."""

    def __init__(self, plan, folder):
        workspace = replace(plan.workspace, worktree=Worktree(folder))
        self.plan, self.folder = replace(plan, workspace=workspace), folder
        self.write({"setup.py": "", "empty.cu": ""})

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)

    def set_toolchain(self, **changes):
        self.plan = replace(self.plan, toolchain=replace(self.plan.toolchain, **changes))

    def set_variables(self, **variables):
        self.plan = replace(
            self.plan,
            users_environ=self.plan.users_environ | variables,
            run_environ=self.plan.run_environ | variables,
        )
        self.set_toolchain(environ=self.plan.toolchain.environ | variables)

    def explain(self, output, status=1):
        plan = replace(self.plan, project=read_project(self.folder))
        return str(build_failure("it", Finished(status, output), plan))

    def run(self, command):
        done = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.plan.toolchain.environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode != 0
        return self.explain(f"{command}\n{done.stdout}", done.returncode)

    def load(self, declarations, call, *flags):
        library = make_library(self.folder / "_C.so", module_source(declarations, call), *flags)
        return self.load_again(library)

    def load_again(self, library):
        with pytest.raises(OSError, match=r"\.so") as raised:
            ctypes.CDLL(str(library))
        plan = replace(self.plan, project=read_project(self.folder))
        return str(load_failure(plan, "_C", f"OSError: {raised.value}", [Path(sys.executable)]))


@pytest.fixture
def scene(base_plan, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "read_limits", lambda environ: Limits(64, 16 * GIB))
    return Scene(base_plan, tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "c++ -B. -xc++ -c empty.cu",
        "nvcc -ccbin ./dies -c empty.cu",
        "make; exit 1",
        "make nested; exit 1",
        f"{ninja.BIN_DIR}/ninja; exit 1",
        f"{sys.executable} -c \"import subprocess; subprocess.check_call('./dies')\"",
        "bash -c './dies; exit 1'",
        "exec ./dies",
        "exit 137",
    ],
)
def test_a_kill_in_each_tools_words(scene, command):
    dies = "#!/bin/sh\nkill -9 $$\n"
    scene.write(
        {
            "dies": dies,
            "cc1plus": dies,
            "Makefile": "direct:\n\t@./dies\nnested:\n\t@exit 137\n",
            "build.ninja": "rule r\n  command = exit 137\nbuild a: r\n",
        }
    )
    assert "try GPUBUILD_BUILD_JOBS=4" in scene.run(command)


def test_a_kill_in_cargos_words(scene, cargo):
    wrapper = '#!/bin/sh\ncase "$*" in *lib.rs*) kill -9 $$;; esac\nexec "$@"\n'
    manifest = '[package]\nname = "a"\nversion = "1.0.0"\n'
    scene.write({"Cargo.toml": manifest, "src/lib.rs": "", "wrapper": wrapper})
    scene.set_variables(RUSTC_WRAPPER=str(scene.folder / "wrapper"), CARGO_BUILD_JOBS="64")
    assert "try GPUBUILD_BUILD_JOBS=5 CARGO_BUILD_JOBS=5" in scene.run("cargo check")


@pytest.mark.parametrize(
    ("jobs", "threads", "command", "advice"),
    [
        (2, "8", "", "try GPUBUILD_BUILD_JOBS=1 NVCC_THREADS=5\n"),
        (8, "2", "", "try GPUBUILD_BUILD_JOBS=2\n"),
        (1, "4", "", "try NVCC_THREADS=2\n"),
        (1, "", "nvcc --threads 4 a.cu", "try with nvcc's --threads cut to 2\n"),
        (1, "", "", "one compiler alone did not fit"),
    ],
)
def test_the_number_to_try_fits_in_16_gib(scene, jobs, threads, command, advice):
    scene.set_toolchain(jobs=jobs)
    scene.set_variables(
        NVCC_THREADS=threads, CARGO_BUILD_JOBS=str(jobs), CMAKE_BUILD_PARALLEL_LEVEL=str(jobs)
    )
    died = "nvcc error   : '\"$CICC_PATH/cicc\"' died due to signal 9 (Kill signal)"
    assert advice in scene.explain(f"{command}\n{died}") + "\n"


@pytest.mark.parametrize(
    "source",
    [
        "#error Killed",
        "/*\nKilled\n*/ int a = b; // nvcc fatal   : Unsupported gpu architecture 'compute_70'",
        'const char* a = "C++20 or later, cublas_v2.h: No such file, cannot find -lz" b;',
        "#warning Unable to find libclang\nint a = b;",
        '#include "absent.h"',
    ],
)
def test_what_a_source_says_explains_nothing(scene, source):
    scene.write({"a.cpp": source, ".gitmodules": "path = ext/unused"})
    assert UNEXPLAINED in scene.run("c++ -Iext/unused2 -c a.cpp")


def test_a_kill_does_not_hide_an_error_in_the_code(scene):
    assert UNEXPLAINED in scene.explain(f"a.cpp:1:2: error: expected ';'\n{KILLED}")


def test_a_full_disk(scene):
    assert "free some disk space" in scene.run("c++ -xc++ -S empty.cu -o /dev/full")


def test_an_arch_from_gpubuilds_list_is_not_blamed_on_the_project(scene):
    archs = parse_archs("8.0a", "the `build.archs` setting")
    scene.set_toolchain(cuda=replace(scene.plan.toolchain.cuda, archs=archs))
    for said in (
        scene.run("nvcc -arch=sm_80a -c empty.cu"),
        scene.explain("ValueError: Unknown CUDA arch (8.0a) or GPU not supported"),
    ):
        assert "8.0a (from the `build.archs` setting)" in said
        assert "hard-codes" not in said


def test_an_arch_newer_than_nvcc_in_a_cmake_file(scene):
    scene.write({"CMakeLists.txt": "project(a VERSION 990)\nset(CMAKE_CUDA_ARCHITECTURES 80;990)"})
    scene.write({"setup.py": "run(['cmake', '.'])"})
    said = scene.run("nvcc -arch=sm_990 -c empty.cu")
    assert "CMakeLists.txt:2" in said
    assert "CMakeLists.txt:1" not in said
    assert "a newer CUDA toolkit" in said
    assert "build.archs" not in said


def test_an_arch_from_a_variable(scene):
    scene.set_variables(NVCC_APPEND_FLAGS="-arch=sm_35")
    assert "the variable NVCC_APPEND_FLAGS" in scene.run("nvcc -c empty.cu")


def test_a_standard_older_than_torch_needs(scene):
    scene.write({"a.cpp": "#include <ATen/ATen.h>"})
    command = f"c++ -std=c++17 -I{scene.plan.workspace.host.torch.folder}/include -c a.cpp"
    assert "compile with -std=c++20" in scene.run(command)
    scene.write({"setup.py": "# -std=c++14\nA = ['-std=c++20']\nB = ['-std=c++17']"})
    said = scene.run(command)
    assert "torch 2.9.0 needs C++20" in said
    assert said.count("setup.py:") == 1
    assert "setup.py:3" in said


def test_a_gcc_too_new_for_nvcc(scene):
    scene.write({"bin/g++-13": "#!/bin/sh\necho 'g++ (GCC) 13.1.0'", "bin/gcc-13": ""})
    (scene.folder / "bin/g++-13").chmod(0o755)
    scene.set_variables(PATH=f"{scene.folder}/bin:{scene.plan.toolchain.environ['PATH']}")
    said = scene.run("nvcc -Xcompiler -U__GNUC__,-D__GNUC__=99 -c empty.cu")
    assert "works with gcc up to" in said
    assert f"CXX={scene.folder}/bin/g++-13" in said
    assert "allow-unsupported" not in said


def test_a_gcc_too_old_for_torch_is_not_offered_in_its_place(scene):
    scene.write({"bin/g++-10": "#!/bin/sh\necho 'g++ (GCC) 10.5.0'", "bin/gcc-10": ""})
    scene.set_variables(PATH=f"{scene.folder}/bin")
    refusal = "#error -- unsupported GNU version! gcc versions later than 13 are not supported!"
    assert "install g++ 13" in scene.explain(f"host_config.h:1:2: error: {refusal}")


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("cusparse_of_tomorrow.h", "nvidia-cusparse with pip, or libcusparse-dev with conda"),
        ("nccl_of_tomorrow.h", "nvidia-nccl-cu13 with pip"),
        ("thrust/sort.h", "cccl, where the compiler did not look"),
        ("THC/THC.h", "torch 2.9.0 has no THC/THC.h"),
        ("ATen/ATen.h", "CppExtension"),
        ("Python.h", "-dev"),
        ("cutlass/gemm.h", "the submodule ext/cutlass is not checked out"),
    ],
)
def test_a_missing_header(scene, header, advice):
    scene.write({"a.cpp": f"#include <{header}>", ".gitmodules": "path = ext/cutlass"})
    assert advice in scene.run("CPATH= c++ -nostdinc -I. -Iext/cutlass/include -c a.cpp")


def test_cmake_meets_an_empty_submodule(scene, missing_tool):
    shutil.which("cmake") or missing_tool("no cmake")
    script = "cmake_minimum_required(VERSION 3.18)\nproject(a NONE)\nadd_subdirectory(ext/fmt)"
    scene.write({"CMakeLists.txt": script, ".gitmodules": "path = ext/fmt", "ext/fmt/.git": ""})
    scene.write({".git": ""})
    said = scene.run("cmake -B build .")
    assert "the submodule ext/fmt" in said
    assert "git submodule update --init" in said


def test_a_library_that_the_linker_cannot_find(scene):
    assert "torch/lib, where the linker did not look" in scene.run("c++ -shared -lc10")
    assert "another build of torch" in scene.run("c++ -shared -ltorch_hip")


@pytest.mark.skipif(not shutil.which("rustup"), reason="a distribution's cargo ignores pins")
def test_a_pinned_rust_that_is_not_installed(scene):
    scene.write({"rust-toolchain.toml": "toolchain.channel = '1.31.0'"})
    said = scene.run("env -u RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL=0 cargo check")
    assert "rustup toolchain install 1.31.0" in said
    assert "rust-toolchain.toml" in said


def test_a_rust_older_than_a_crate_needs(scene, cargo):
    manifest = '[package]\nname = "a"\nversion = "1.0.0"\nrust-version = "1.999"'
    scene.write({"Cargo.toml": manifest, "src/lib.rs": ""})
    assert "rustup update" in scene.run("cargo check")


def test_torch_sys_finds_a_torch_that_is_not_the_hosts(scene):
    scene.set_variables(LIBTORCH="/opt/libtorch")
    said = scene.explain("  Error: this tch version expects PyTorch 2.9.0, got 2.2.2, this check")
    assert said.endswith("unset LIBTORCH")


def test_a_missing_module_is_a_nested_build_only_if_the_env_has_it(scene):
    nested = (
        "  Installing build dependencies: started\n    ModuleNotFoundError: No module named '%s'"
    )
    assert "setup.py develop" in scene.explain("running develop\n" + nested % "torch")
    assert "isolated" not in scene.explain(nested % "absent")
    assert "[build-system]" in scene.explain("ModuleNotFoundError: No module named 'absent'")


@pytest.mark.parametrize(
    ("declarations", "call", "advice"),
    [
        ("namespace c10::cuda { void sync(); }", "c10::cuda::sync()", 'add "c10_cuda" to'),
        ('extern "C" void cuInit();', "cuInit()", 'add "cuda" to'),
        (
            "#include <string>\nnamespace c10 { std::string name(int); }",
            "c10::name(1)",
            "_GLIBCXX_USE_CXX11_ABI=1, and libc10.so with 0",
        ),
        (
            "namespace at { struct T { template <class V> V* data(); }; }",
            "at::T().data<long long>()",
            "long* at::T::data<long>(), in libc10.so",
        ),
        ("namespace at { struct T {}; }\nvoid scale(at::T);", "scale({})", "the project's own"),
        ("void add(int);\nvoid add(long) {}", "add(1)", "add(long), in _C.so"),
        ('extern "C" void add();\nvoid add(int) {}', "add()", 'put extern "C" on both'),
        ('extern "C" void PyFuture_New();', "PyFuture_New()", "build it for this Python"),
        ("namespace std { void future_call(); }", "std::future_call()", "C++ runtime"),
    ],
)
def test_a_missing_symbol(scene, declarations, call, advice):
    said = scene.load(declarations, call)
    assert advice in said
    assert "made for another build" not in said


@pytest.mark.parametrize(
    ("library", "version", "advice"),
    [
        ("libm.so.6", "GLIBC_2.99", "glibc cannot be replaced in an env"),
        ("libstdc++.so.6", "CXXABI_1.3.99", "build with a compiler as old as it is"),
    ],
)
def test_a_binary_from_a_newer_system(scene, library, version, advice):
    future = make_versioned(scene.folder / "future" / library, version)
    said = scene.load('extern "C" void f0();', "f0()", future)
    assert f"{version}: {scene.folder}/_C.so" in said
    assert f"up to {version.partition('_')[0]}" in said
    assert advice in said


def test_a_toolkits_library_is_newer_than_the_copy_that_torch_loads(scene):
    wheel = scene.plan.workspace.host.torch.folder.parent / "nvidia/blas/lib"
    make_library(wheel / "libblas9.so", "")
    newer = make_library(scene.folder / "toolkit/libblas9.so", "void gemm_v9() {}")
    said = scene.load("void gemm_v9();", "gemm_v9()", newer, f"-Wl,-rpath,{wheel}")
    assert "build against the copy that torch loads" in said


def test_a_library_that_is_not_found_is_looked_for(scene, tmp_path_factory):
    library = make_library(tmp_path_factory.mktemp("away") / "libdummy.so", "void dummy() {}")
    said = scene.load("void dummy();", "dummy()", library)
    assert "no symbol is at fault" in said
    assert "is not in the host, torch, NVIDIA's wheels or the toolkit" in said
    torch = scene.plan.workspace.host.torch.folder
    for folder in (torch / "lib", torch.parent / "nvidia/dummy/lib", scene.folder / "helpers"):
        os.renames(library, library := folder / library.name)
        place = "'$ORIGIN/helpers'" if folder.name == "helpers" else f"add {folder} to the rpath"
        assert place in scene.load_again(scene.folder / "_C.so")
