"""Usage: simulated.py WORKLOAD SIZE. The kernels of mocked.cu, on Numba's CUDA simulator.

Prints the best CPU time and a checksum.
"""

import sys
import time
from typing import Any

import numpy as np
from numba import cuda, float32

BLOCK, TILE, REPEATS = 256, 16, 2


def elementwise(a: Any, b: Any, out: Any, size: int) -> None:
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < size:
        out[i] = 2 * a[i] + b[i]


def reduction(a: Any, b: Any, out: Any, size: int) -> None:
    partial = cuda.shared.array(BLOCK, float32)
    i = cuda.threadIdx.x
    partial[i] = a[cuda.blockIdx.x * BLOCK + i]
    cuda.syncthreads()
    half = BLOCK // 2
    while half > 0:
        if i < half:
            partial[i] += partial[i + half]
        cuda.syncthreads()
        half //= 2
    if i == 0:
        out[cuda.blockIdx.x] = partial[0]


def matmul(a: Any, b: Any, out: Any, size: int) -> None:
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    row, column = cuda.blockIdx.y * TILE + y, cuda.blockIdx.x * TILE + x
    total = 0
    for start in range(0, size, TILE):
        tile_a[y, x] = a[row * size + start + x]
        tile_b[y, x] = b[(start + y) * size + column]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[y, k] * tile_b[k, x]
        cuda.syncthreads()
    out[row * size + column] = total


def main(workload: str, size: int) -> None:
    kernel, shape, inputs, results = {
        "elementwise": (elementwise, (size // BLOCK, BLOCK), size, size),
        "reduction": (reduction, (size // BLOCK, BLOCK), size, size // BLOCK),
        "matmul": (matmul, ((size // TILE,) * 2, (TILE, TILE)), size * size, size * size),
    }[workload]
    a, b = (cuda.to_device(np.arange(inputs, dtype=np.float32) % period) for period in (7, 5))
    out = cuda.device_array(results, np.float32)
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        cuda.jit(kernel)[shape](a, b, out, size)
        times.append(time.process_time() - start)
    print(min(times), round(out.copy_to_host() @ (np.arange(results) % 3 + 1.0)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
