// What a thread sees where the manual says little, and programs count on it all the same.
#include <mma.h>

#include "probe.cuh"

using namespace nvcuda;

__global__ void divide(int* out, int a, int zero) {
  out[0] = a / zero, out[1] = a % zero;
  out[2] = unsigned(a) / unsigned(zero), out[3] = unsigned(a) % unsigned(zero);
}

PROBE(division_by_zero) {
  int* out = zeros(4);
  for (int a : {7, 0, -7}) {
    divide<<<1, 1>>>(out, a, 0);
    see(std::to_string(a), fetch(out, 4));
  }
}

__global__ void make_nans(unsigned* out, float zero, float nan) {
  out[0] = __float_as_uint(zero / zero);
  out[1] = __float_as_uint(nan + 1);
  out[2] = __double2hiint(double(zero) / double(zero));
}

PROBE(the_bits_of_nan) {
  unsigned* out = zeros<unsigned>(3);
  make_nans<<<1, 1>>>(out, 0, __builtin_nanf("0x123"));
  SEE(fetch(out, 3));
}

__global__ void shuffle(int* out) {
  const int lane = threadIdx.x;
  out[lane] = __shfl_sync(~0u, lane, 37 - 3 * lane, 8);
  out[32 + lane] = __shfl_up_sync(~0u, lane, 3, 16);
  out[64 + lane] = __shfl_down_sync(~0u, lane, 33);
  out[96 + lane] = __shfl_xor_sync(~0u, lane, 12, 8);
}

__global__ void vote_in_a_short_warp(unsigned* out) {
  const unsigned all = __ballot_sync(~0u, 1), active = __activemask();
  const int count = __syncthreads_count(1);
  if (threadIdx.x == 32) out[0] = all, out[1] = active, out[2] = count;
}

PROBE(warps) {
  int* lanes = zeros(128);
  shuffle<<<1, 32>>>(lanes);
  for (int form = 0; form < 4; ++form) see("shuffle", fetch(lanes + 32 * form, 32));
  unsigned* out = zeros<unsigned>(3);
  vote_in_a_short_warp<<<1, 37>>>(out);
  see("a short warp", fetch(out, 3));
}

__global__ void read_sizes(unsigned* out) {
  __shared__ char odd[3];
  extern __shared__ float4 dynamic[];
  asm("mov.u32 %0, %%nsmid;" : "=r"(out[0]));
  asm("mov.u32 %0, %%nwarpid;" : "=r"(out[1]));
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(out[2]));
  out[3] = __cvta_generic_to_shared(dynamic) % 16;
  out[4] = __cvta_generic_to_shared(odd) < 1 << 18;
}

PROBE(special_registers) {
  unsigned* out = zeros<unsigned>(5);
  read_sizes<<<1, 1, 100>>>(out);
  const std::vector<unsigned> values = fetch(out, 5);
  const char* labels[] = {"nsmid", "nwarpid", "dynamic_smem_size", "dynamic memory modulo 16",
                          "a shared address has 18 bits"};
  for (int index = 0; index < 5; ++index) see(labels[index], values[index]);
}

__global__ void add_tiny(float* out, float tiny) {
  __shared__ float sum;
  sum = tiny;
  atomicAdd(&sum, tiny);
  atomicAdd(out, tiny);
  out[1] = sum;
}

PROBE(atomic_sums_of_subnormals) {
  int* out = zeros(2);
  add_tiny<<<1, 1>>>(reinterpret_cast<float*>(out), 1e-44f);
  see("global and shared", fetch(out, 2));
}

__global__ void print(const char* null) {
  printf("numbers\t%5d|%-4u|%#x|%lld|%.2f|%e|%g|%c|%%\n", -3, 4u, 255, -1ll << 40, 1.005f, 1e9, .5,
         'x');
  printf("text\t%s|%.2s|%s\n", "abc", "abc", null);
}

PROBE(printing) {
  print<<<1, 1>>>(nullptr);
  MUST(cudaDeviceSynchronize());
}

// Loads a matrix whose elements count their places, so that a fragment shows where each came from.
template <class Fragment, class Element, class... Layout>
__global__ void show_fragment(int* out, Layout... layout) {
  __shared__ __align__(32) Element matrix[16 * 16];
  for (int at = threadIdx.x; at < 16 * 16; at += 32) matrix[at] = float(at);
  __syncwarp();
  Fragment fragment;
  wmma::load_matrix_sync(fragment, matrix, 16, layout...);
  for (int at = 0; at < fragment.num_elements && threadIdx.x == 13; ++at) out[at] = fragment.x[at];
}

template <class Role, class Element, class... Layout>
using Square = wmma::fragment<Role, 16, 16, 16, Element, Layout...>;

template <class Fragment, class Element, class... Layout>
void see_fragment(const char* label, Layout... layout) {
  int* out = zeros(Fragment::num_elements);
  show_fragment<Fragment, Element><<<1, 32>>>(out, layout...);
  see(label, fetch(out, Fragment::num_elements));
}

PROBE(wmma_fragments_of_lane_13) {
  see_fragment<Square<wmma::matrix_a, half, wmma::row_major>, half>("a by rows");
  see_fragment<Square<wmma::matrix_a, half, wmma::col_major>, half>("a by columns");
  see_fragment<Square<wmma::matrix_b, half, wmma::row_major>, half>("b by rows");
  see_fragment<Square<wmma::matrix_b, half, wmma::col_major>, half>("b by columns");
  see_fragment<Square<wmma::accumulator, half>, half>("half sums", wmma::mem_row_major);
  see_fragment<Square<wmma::accumulator, float>, float>("float sums", wmma::mem_row_major);
}
