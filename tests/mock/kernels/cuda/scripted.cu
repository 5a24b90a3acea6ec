// The first blocks make the accesses that a script lists, with barriers between its phases.
struct Step {
  int kind, bytes, offset, value;
};

template <class T>
__device__ void take(Step step, char* memory, long long& sum) {
  T* const at = reinterpret_cast<T*>(memory + step.offset);
  if (step.kind == 1) sum += *at;
  if (step.kind == 2) *at = T(step.value * 0x0101010101010101ull);
}

extern "C" __global__ void scripted(const Step* script, char* memory, long long* sums, int blocks,
                                    int phases, int steps, int barriers) {
  if (blockIdx.x >= blocks) return;
  const int me = blockIdx.x * blockDim.x + threadIdx.x;
  script += me * phases * steps;
  long long sum = 0;
  for (int phase = 0; phase < phases; ++phase) {
#pragma unroll 1
    for (int count = 0; count < steps; ++count) {
      const Step step = *script++;
      if (step.kind == 3) atomicAdd(reinterpret_cast<int*>(memory + step.offset), 1);
      if (step.bytes == 1) take<char>(step, memory, sum);
      if (step.bytes == 2) take<short>(step, memory, sum);
      if (step.bytes == 4) take<int>(step, memory, sum);
      if (step.bytes == 8) take<long long>(step, memory, sum);
    }
#pragma unroll 1
    for (int count = 0; count < barriers; ++count) __syncthreads();
  }
  sums[me] = sum;
}
