#include <cuda_bf16.h>
#include <mma.h>

#include "common.cuh"

using namespace nvcuda::wmma;

// Each matrix is the corner of one with this many rows and columns.
constexpr int kStride = 48;

struct Matrices {
  const void *a, *b, *c;
  void* d;
};

// D = A * B + 2 * C
template <int M, int N, int K, class Stored, class Factor, class Sum, class LayoutA, class LayoutB>
__device__ void multiply(Matrices matrices, layout_t layout) {
  fragment<matrix_a, M, N, K, Factor, LayoutA> a;
  fragment<matrix_b, M, N, K, Factor, LayoutB> b;
  fragment<accumulator, M, N, K, Sum> c;
  load_matrix_sync(a, static_cast<const Stored*>(matrices.a), kStride);
  load_matrix_sync(b, static_cast<const Stored*>(matrices.b), kStride);
  load_matrix_sync(c, static_cast<const Sum*>(matrices.c), kStride, layout);
  for (Sum& value : c.x) value += value;
  mma_sync(c, a, b, c);
  store_matrix_sync(static_cast<Sum*>(matrices.d), c, kStride, layout);
}

#define CASE(name, M, N, K, ...)                                                             \
  if (form.is("m" #M "n" #N "k" #K "." name)) {                                              \
    by_rows ? multiply<M, N, K, __VA_ARGS__, row_major, col_major>(matrices, mem_row_major)  \
            : multiply<M, N, K, __VA_ARGS__, col_major, row_major>(matrices, mem_col_major); \
  }
#define EACH_SHAPE(name, Factor, Sum)         \
  CASE(name, 16, 16, 16, Factor, Factor, Sum) \
  CASE(name, 32, 8, 16, Factor, Factor, Sum)  \
  CASE(name, 8, 32, 16, Factor, Factor, Sum)

// `by_rows` is the layout of A, C and D. B has the other.
KERNEL wmma(const __grid_constant__ Text form, int by_rows, const void* a, const void* b,
            const void* c, void* d) {
  const Matrices matrices{a, b, c, d};
  EACH_SHAPE("f16.f16", half, half)
  EACH_SHAPE("f16.f32", half, float)
  EACH_SHAPE("s8.s32", signed char, int)
  CASE("u8.s32", 16, 16, 16, unsigned char, unsigned char, int)
#if __CUDA_ARCH__ >= 800
  EACH_SHAPE("bf16.f32", __nv_bfloat16, float)
  CASE("tf32.f32", 16, 16, 8, float, precision::tf32, float)
  CASE("f64.f64", 8, 8, 4, double, double, double)
#endif
}

// Each warp squares a 16x16 matrix, by way of shared memory.
KERNEL wmma_squares(const half* in, float* out) {
  __shared__ __align__(32) half factors[2][16][24];
  __shared__ __align__(32) float products[2][16][20];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int i = lane; i < 256; i += 32) factors[warp][i / 16][i % 16] = in[warp * 256 + i];
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 0);
  load_matrix_sync(a, factors[warp][0], 24);
  load_matrix_sync(b, factors[warp][0], 24);
  mma_sync(c, a, b, c);
  store_matrix_sync(products[warp][0], c, 20, mem_row_major);
  __syncwarp();
  for (int i = lane; i < 256; i += 32) out[warp * 256 + i] = products[warp][i / 16][i % 16];
}
