// Library code that leans on warps, padding and partial tiles. No check may object to it.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#define KERNEL extern "C" __global__ void

namespace groups = cooperative_groups;

constexpr int kThreads = 100;  // Leaves a partial warp, and gaps in what CUB rakes.

struct Less {
  __device__ bool operator()(int a, int b) const { return a < b; }
};

template <cub::BlockReduceAlgorithm kAlgorithm>
__device__ void reduce(const int* in, int* out, int count) {
  using Reduce = cub::BlockReduce<int, kThreads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  const int total = Reduce(storage).Sum(in[threadIdx.x], count);
  if (threadIdx.x == 0) *out = total;
}

KERNEL reductions(const int* in, int* out, int count) {
  reduce<cub::BLOCK_REDUCE_RAKING>(in, out, count);
  reduce<cub::BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(in, out + 1, count);
  reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, out + 2, count);
}

template <cub::BlockScanAlgorithm kAlgorithm>
__device__ void scan(const int* in, int* out) {
  using Scan = cub::BlockScan<int, kThreads, kAlgorithm>;
  __shared__ typename Scan::TempStorage storage;
  Scan(storage).InclusiveSum(in[threadIdx.x], out[threadIdx.x]);
}

KERNEL scans(const int* in, int* out) {
  scan<cub::BLOCK_SCAN_RAKING>(in, out);
  scan<cub::BLOCK_SCAN_RAKING_MEMOIZE>(in, out + kThreads);
  scan<cub::BLOCK_SCAN_WARP_SCANS>(in, out + 2 * kThreads);
}

// A width that is no power of two makes CUB use shared memory in place of shuffles.
KERNEL odd_warps(const int* in, int* out) {
  __shared__ cub::WarpReduce<int, 24>::TempStorage reduce;
  __shared__ cub::WarpScan<int, 24>::TempStorage scan;
  const int total = cub::WarpReduce<int, 24>(reduce).Sum(in[threadIdx.x], 20);
  cub::WarpScan<int, 24>(scan).InclusiveSum(in[threadIdx.x], out[threadIdx.x]);
  if (threadIdx.x == 0) out[24] = total;
}

KERNEL sorts(const int* in, int* merged, int* radix, int count) {
  using Load = cub::BlockLoad<int, 64, 3, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, 64, 3, cub::BLOCK_STORE_TRANSPOSE>;
  using Merge = cub::BlockMergeSort<int, 64, 3>;
  using Radix = cub::BlockRadixSort<int, 64, 3>;
  __shared__ Load::TempStorage load;
  __shared__ Store::TempStorage store;
  __shared__ Merge::TempStorage merge;
  __shared__ Radix::TempStorage rank;
  int items[3];
  Load(load).Load(in, items, count, 99);
  Merge(merge).Sort(items, Less(), count, 99);
  Store(store).Store(merged, items, count);
  Load(load).Load(in, items, count, 99);
  Radix(rank).Sort(items, 0, 8);
  Store(store).Store(radix, items, count);
}

KERNEL histograms(const int* in, int* out) {
  using Sorting = cub::BlockHistogram<unsigned char, 64, 1, 64, cub::BLOCK_HISTO_SORT>;
  using Atomic = cub::BlockHistogram<unsigned char, 64, 1, 64, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Sorting::TempStorage sorting;
  __shared__ int bins[128];
  unsigned char items[1] = {static_cast<unsigned char>(in[threadIdx.x])};
  Atomic().Histogram(items, bins);
  Sorting(sorting).Histogram(items, bins + 64);
  __syncthreads();
  out[threadIdx.x] = bins[threadIdx.x];
  out[threadIdx.x + 64] = bins[threadIdx.x + 64];
}

// Tiles of two warps meet through flags in shared memory.
KERNEL wide_tiles(const int* in, int* sums, int* scanned) {
  __shared__ groups::block_tile_memory<128> memory;
  const auto tile = groups::tiled_partition<64>(groups::this_thread_block(memory));
  sums[threadIdx.x] = groups::reduce(tile, in[threadIdx.x], groups::plus<int>());
  scanned[threadIdx.x] = groups::inclusive_scan(tile, in[threadIdx.x]);
}
