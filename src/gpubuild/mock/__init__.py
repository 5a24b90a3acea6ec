"""A mock CUDA: with no GPU, it runs torch and an extension's real kernels on the CPU."""
