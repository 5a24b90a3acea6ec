"""Builds its kernel only where it sees a GPU, as many real projects do."""

import os

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

if os.environ.get("BUILD_OPS") and torch.cuda.is_available():
    major, _ = torch.cuda.get_device_capability()
    assert torch.cuda.get_device_properties(0).multi_processor_count
    extension = CUDAExtension(
        "gated._ops",
        ["scale.cu"],
        include_dirs=[os.path.abspath("first"), os.getcwd()],
        define_macros=[("MAJOR", str(major))],
        libraries=["cusparse"],
    )
else:
    extension = CppExtension("gated._ops", ["cpu.cpp"])

setup(
    name="gated",
    packages=["gated"],
    install_requires=["torch"],
    ext_modules=[extension],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
