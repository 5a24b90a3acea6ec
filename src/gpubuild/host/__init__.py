"""The machine as it is: its Python and torch, CUDA toolkit, compilers and limits."""
