#pragma once

#include <cuda_runtime_api.h>

// Runs the kernel called `name` with one thread for each of `count` floats.
void launch(const char* name, float* x, int count, cudaStream_t stream);
