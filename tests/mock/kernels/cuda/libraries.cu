#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#define KERNEL extern "C" __global__ void

template <class T>
__device__ void evaluate(const T* in, T* out) {
  const T x = in[blockIdx.x];
  const T results[] = {sin(x),   cos(x),  tan(x),   exp(x),   expm1(x),       log(x),
                       log1p(x), tanh(x), atan(x),  asin(x),  sqrt(x),        cbrt(x),
                       rsqrt(x), erf(x),  round(x), floor(x), pow(x, T(2.5)), fmod(x, T(3))};
  for (int i = 0; i < sizeof results / sizeof(T); ++i) out[i * gridDim.x + blockIdx.x] = results[i];
}

KERNEL maths_float32(const float* in, float* out) { evaluate(in, out); }
KERNEL maths_float64(const double* in, double* out) { evaluate(in, out); }

KERNEL halves(const __half2* a, const __half2* b, __half2* out, float2* brains) {
  const int i = threadIdx.x;
  out[i] = a[i] * b[i];
  out[i + blockDim.x] = a[i] / b[i];
  out[i + 2 * blockDim.x] = __hmax2(a[i], __lowhigh2highlow(b[i]));
  out[i + 3 * blockDim.x] = h2exp(a[i]);
  const __nv_bfloat162 x = __float22bfloat162_rn(__half22float2(a[i]));
  brains[i] = __bfloat1622float2(x * x + x);
}

KERNEL block_primitives(const int* in, int* sum, int* scanned, int* sorted) {
  using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<int, 128, 4, cub::BLOCK_STORE_VECTORIZE>;
  using Reduce = cub::BlockReduce<int, 128>;
  using Scan = cub::BlockScan<int, 128>;
  using Sort = cub::BlockRadixSort<int, 128, 4>;
  __shared__ Load::TempStorage load;
  __shared__ Reduce::TempStorage reduce;
  __shared__ Scan::TempStorage scan;
  __shared__ Sort::TempStorage sort;
  int items[4], running[4];
  Load(load).Load(in, items);
  const int total = Reduce(reduce).Sum(items);
  if (threadIdx.x == 0) *sum = total;
  Scan(scan).InclusiveSum(items, running);
  Store().Store(scanned, running);
  Sort(sort).Sort(items);
  Store().Store(sorted, items);
}

KERNEL warp_primitives(const double* in, double* sums, double* scanned, double* tile_sums) {
  namespace groups = cooperative_groups;
  __shared__ cub::WarpReduce<double>::TempStorage reduce[2];
  __shared__ cub::WarpScan<double, 16>::TempStorage scan[4];
  const int i = threadIdx.x;
  const double total = cub::WarpReduce<double>(reduce[i / 32]).Sum(in[i], 20);
  if (i % 32 == 0) sums[i / 32] = total;
  cub::WarpScan<double, 16>(scan[i / 16]).InclusiveSum(in[i], scanned[i]);
  const auto tile = groups::tiled_partition<8>(groups::this_thread_block());
  tile_sums[i] = groups::reduce(tile, in[i], groups::plus<double>());
}
