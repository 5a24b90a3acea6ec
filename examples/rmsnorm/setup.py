from setuptools import setup
from setuptools_rust import Binding, RustExtension
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    ext_modules=[
        CUDAExtension(
            "rmsnorm._C",
            sources=["csrc/ops.cpp", "csrc/rms_norm.cu", "csrc/swiglu.cu"],
            depends=["csrc/dtype.cuh", "csrc/kernels.h"],
            # The stable ABI of torch 2.10, whose headers are also the quickest to compile.
            define_macros=[("TORCH_TARGET_VERSION", "0x020a000000000000"), ("USE_CUDA", None)],
            py_limited_api=True,
        )
    ],
    rust_extensions=[
        RustExtension("rmsnorm._rust", "rust/Cargo.toml", binding=Binding.NoBinding, optional=True)
    ],
    cmdclass={"build_ext": BuildExtension},
)
