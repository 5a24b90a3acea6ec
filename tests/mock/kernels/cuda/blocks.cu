// Blocks that wait for each other, show their order, or run on several cores.
// A comment that starts with `at:` names its line for the tests.
// clang-format off
#define KERNEL extern "C" __global__ void
#define ME int(blockIdx.x * blockDim.x + threadIdx.x)

KERNEL take_tickets(int* count, int* tickets) {
  const int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  tickets[block] = atomicAdd(count, 1);
}

KERNEL meet(volatile int* arrived, int* out) {
  __shared__ int own;
  if (threadIdx.x == 0) {
    own = blockIdx.x;
    atomicAdd(const_cast<int*>(arrived), 1);
    while (*arrived < gridDim.x) continue;  // at: meeting
  }
  __syncthreads();
  out[ME] = own;
}

// Each block waits for its neighbour on one side.
KERNEL chain(volatile int* sums, int side) {
  const int neighbour = blockIdx.x + side;
  int sum = 0;
  if (neighbour >= 0 && neighbour < gridDim.x) {
    while (!(sum = sums[neighbour])) continue;  // at: chain
  }
  sums[blockIdx.x] = sum + 1;
}

KERNEL search(volatile int* found, int* out, int steps) {
  unsigned state = ME;
  for (int step = 0; step < steps && !*found; ++step) state = state * 5 + 1;
  out[ME] = state;
}

KERNEL await(volatile int* flag, int* out) {
  int value;
  while (!(value = *flag)) continue;  // at: await
  out[ME] = value;
}

KERNEL sum_floats(const float* values, float* total) { atomicAdd(total, values[ME]); }

// Slow enough to get more cores.
KERNEL scatter(const int* places, int* out, int* alike, int alike_count, int laps) {
  unsigned state = ME;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) state = state * state + 1;
  out[places[ME]] = state == 3 ? 0 : ME;  // at: scatter
  alike[ME % alike_count] = ME % alike_count + 1;
}

KERNEL shared_addresses(unsigned* out, int index) {
  __shared__ int first[64], second[6000];
  extern __shared__ int dynamic[];
  out[0] = __cvta_generic_to_shared(first);
  out[1] = __cvta_generic_to_shared(second);
  out[2] = __cvta_generic_to_shared(dynamic);
  first[index] = 1;  // at: jump
  (index & 1 ? second : dynamic)[1] = 2;
  __syncthreads();
  out[3] = first[0] + (index & 1 ? second : dynamic)[1];
}
