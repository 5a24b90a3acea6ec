"""The projects that the benchmark writes for itself."""

from collections.abc import Mapping
from pathlib import Path

_PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "measured"
version = "1.0"

[tool.setuptools.packages.find]
include = ["measured*"]
"""
_CUDA_SETUP = """\
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

flags = {"cxx": ["-O3"], "nvcc": ["-O3"]}
extension = CUDAExtension("measured._C", ["csrc/ops.cpp", "csrc/axpy.cu"], extra_compile_args=flags)
setup(ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""
_KERNEL = """
template <typename T>
__global__ void axpy_kernel(T a, const T* x, T* y, long count) {
  long i = blockIdx.x * static_cast<long>(blockDim.x) + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}
"""
_FULL_CU = f"""\
#include <torch/extension.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
{_KERNEL}
void axpy_cuda(double a, const at::Tensor& x, at::Tensor& y) {{
  TORCH_CHECK(x.is_contiguous() && y.is_contiguous(), "the tensors must be contiguous");
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "axpy", [&] {{
    axpy_kernel<scalar_t><<<(x.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
        a, x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
  }});
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}}
"""
_FULL_CPP = """\
#include <torch/extension.h>

void axpy_cuda(double a, const at::Tensor& x, at::Tensor& y);

at::Tensor axpy(double a, const at::Tensor& x, const at::Tensor& y) {
  TORCH_CHECK(x.sizes() == y.sizes(), "the tensors must have one shape");
  if (!x.is_cuda()) return y + a * x;
  at::Tensor result = y.contiguous().clone();
  axpy_cuda(a, x.contiguous(), result);
  return result;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("axpy", &axpy); }
"""
_LIGHT_CU = f"""\
#include <cuda_runtime.h>
{_KERNEL}
extern "C" void axpy(float a, const float* x, float* y, long count) {{
  axpy_kernel<<<(count + 255) / 256, 256>>>(a, x, y, count);
}}
"""
_EMPTY_MODULE = """\
#include <Python.h>

static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C", NULL, -1, NULL};

PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
"""
_PLAIN_SETUP = """\
from setuptools import Extension, setup

setup(ext_modules=[Extension("measured._C", ["csrc/module.c"])])
"""
_FILES_IN_A_FOLDER = 50


def write_extension(folder: Path, *, full_headers: bool) -> None:
    sources = {
        "setup.py": _CUDA_SETUP,
        "csrc/ops.cpp": _FULL_CPP if full_headers else _EMPTY_MODULE,
        "csrc/axpy.cu": _FULL_CU if full_headers else _LIGHT_CU,
    }
    _write(folder, sources)


def write_many_files(folder: Path, count: int) -> None:
    """Half are headers, which the one C file includes, and half are Python modules."""
    sources, includes = {"setup.py": _PLAIN_SETUP}, ""
    for number in range(count // 2):
        part = f"part{number // _FILES_IN_A_FOLDER}"
        sources[f"csrc/{part}/value{number}.h"] = f"#define VALUE_{number} {number}\n"
        module = f"value{number}" if number % _FILES_IN_A_FOLDER else "__init__"
        sources[f"measured/{part}/{module}.py"] = f"VALUE = {number}\n"
        includes += f'#include "{part}/value{number}.h"\n'
    _write(folder, sources | {"csrc/module.c": includes + _EMPTY_MODULE})


def _write(folder: Path, sources: Mapping[str, str]) -> None:
    for name, text in {"pyproject.toml": _PYPROJECT, "measured/__init__.py": "", **sources}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
