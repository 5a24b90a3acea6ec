"""Making the mock CUDA, which runs torch and real kernels on the CPU, and switching it on."""
