// Usage: blocks sum|atomic|order|meet [BLOCKS]
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__global__ void add_up(int* total, bool is_atomic) {
  if (is_atomic) return void(atomicAdd(total, 1));
  *total += 1;
}

__global__ void spell_order(int* digits) {
  for (int seen = *digits, found;
       (found = atomicCAS(digits, seen, seen * 10 + blockIdx.x)) != seen;) {
    seen = found;
  }
}

__global__ void meet(volatile int* arrived) {
  if (threadIdx.x) return;
  atomicAdd(const_cast<int*>(arrived), 1);
  while (*arrived < gridDim.x) continue;
}

int main(int, char** argv) {
  int *number, result = 0;
  cudaMalloc(&number, sizeof result);
  cudaMemset(number, 0, sizeof result);
  if (!strcmp(argv[1], "order")) {
    spell_order<<<7, 1>>>(number);
  } else if (!strcmp(argv[1], "meet")) {
    meet<<<atoi(argv[2]), 1024>>>(number);
  } else {
    add_up<<<4, 64>>>(number, !strcmp(argv[1], "atomic"));
  }
  cudaMemcpy(&result, number, sizeof result, cudaMemcpyDeviceToHost);
  printf("%d\n", result);
}
