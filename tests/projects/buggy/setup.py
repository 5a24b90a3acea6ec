from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

# Machine code only, as many projects ask for it.
gencodes = ["-gencode", "arch=compute_80,code=sm_80", "-gencode", "arch=compute_90,code=sm_90"]
flags = {"cxx": ["-O0", "-g0"], "nvcc": gencodes}
sources = ["ops.cpp", "functions.cpp", "kernels.cu"]

setup(
    name="buggy",
    packages=["buggy"],
    ext_modules=[CUDAExtension("buggy._C", sources, extra_compile_args=flags)],
    cmdclass={"build_ext": BuildExtension},
)
