#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "common.cuh"

namespace groups = cooperative_groups;

struct Results {
  int rank, sum, greatest, inclusive, exclusive, first;
};

template <class Group>
__device__ Results collect(const Group& group, int value) {
  return {int(group.thread_rank()),
          groups::reduce(group, value, groups::plus<int>()),
          groups::reduce(group, value, groups::greater<int>()),
          groups::inclusive_scan(group, value),
          groups::exclusive_scan(group, value),
          group.shfl(value, 0)};
}

KERNEL partitions(const __grid_constant__ Text form, const int* in, Results* out) {
  const auto block = groups::this_thread_block();
  const auto warp = groups::tiled_partition<32>(block);
  const int value = in[threadIdx.x];
  Results& mine = out[threadIdx.x];
  if (form.is("tiles of 4")) mine = collect(groups::tiled_partition<4>(warp), value);
  if (form.is("tiles of 32")) mine = collect(warp, value);
  if (form.is("by sign")) mine = collect(groups::binary_partition(warp, value < 0), value);
  if (form.is("by last bits")) mine = collect(groups::labeled_partition(warp, value & 3), value);
}

KERNEL tiles_of_two_warps(const int* in, Results* out) {
#if __CUDA_ARCH__ >= 800
  const auto tile = groups::tiled_partition<64>(groups::this_thread_block());
  out[threadIdx.x] = collect(tile, in[threadIdx.x]);
#endif
}

// Whichever threads are together share one atomic.
KERNEL keep_positive(const int* in, int* out, int* count) {
  const int value = in[blockIdx.x * blockDim.x + threadIdx.x];
  if (value <= 0) return;
  const auto active = groups::coalesced_threads();
  const int start = active.thread_rank() == 0 ? atomicAdd(count, active.size()) : 0;
  out[active.shfl(start, 0) + active.thread_rank()] = value;
}
