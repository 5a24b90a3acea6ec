"""The compilers and the CUDA toolkit."""
