// mma and the instructions that move its fragments, on raw registers. The tests know the layouts.
#include "common.cuh"

// The first few registers of each operand.
#define D2 "{%0, %1}"
#define D4 "{%0, %1, %2, %3}"
#define A1 "{%4}"
#define A2 "{%4, %5}"
#define A4 "{%4, %5, %6, %7}"
#define A8 "{%4, %5, %6, %7, %8, %9, %10, %11}"
#define B1 "{%12}"
#define B2 "{%12, %13}"
#define B4 "{%12, %13, %14, %15}"
#define C2 "{%16, %17}"
#define C4 "{%16, %17, %18, %19}"

#define MMA_ON(R, shape, types, ac, bc, cc)                                                 \
  if (form.is(shape "." types)) {                                                           \
    asm volatile("mma.sync.aligned." shape ".row.col." types " " D##cc "," A##ac "," B##bc  \
                 "," C##cc ";"                                                              \
                 : "=" R(d[0]), "=" R(d[1]), "=" R(d[2]), "=" R(d[3])                       \
                 : R(a[0]), R(a[1]), R(a[2]), R(a[3]), R(a[4]), R(a[5]), R(a[6]), R(a[7]),  \
                   R(b[0]), R(b[1]), R(b[2]), R(b[3]), R(c[0]), R(c[1]), R(c[2]), R(c[3])); \
    for (int i = 0; i < cc; ++i) out[threadIdx.x].values[i] = d[i];                         \
  }
#define MMA(...) MMA_ON("r", __VA_ARGS__)
#define MMA_F64(...) MMA_ON("d", __VA_ARGS__)

template <class T>
struct Registers {
  T values[8];

  __device__ T operator[](int index) const { return values[index]; }
};

using Words = Registers<uint32_t>;
using Doubles = Registers<double>;

KERNEL mma(const __grid_constant__ Text form, const Words* as, const Words* bs, const Words* cs,
           Words* out) {
  const Words a = as[threadIdx.x], b = bs[threadIdx.x], c = cs[threadIdx.x];
  uint32_t d[4];
  MMA("m16n8k8", "f16.f16.f16.f16", 2, 1, 2)
  MMA("m16n8k8", "f32.f16.f16.f32", 2, 1, 4)
  MMA("m8n8k16", "s32.s8.u8.s32", 1, 1, 2)
  MMA("m8n8k32", "s32.s4.u4.s32", 1, 1, 2)
#if __CUDA_ARCH__ >= 800
  MMA("m16n8k16", "f16.f16.f16.f16", 4, 2, 2)
  MMA("m16n8k16", "f32.f16.f16.f32", 4, 2, 4)
  MMA("m16n8k8", "f32.bf16.bf16.f32", 2, 1, 4)
  MMA("m16n8k16", "f32.bf16.bf16.f32", 4, 2, 4)
  MMA("m16n8k4", "f32.tf32.tf32.f32", 2, 1, 4)
  MMA("m16n8k8", "f32.tf32.tf32.f32", 4, 2, 4)
  MMA("m16n8k16", "s32.u8.s8.s32", 2, 1, 4)
  MMA("m16n8k32", "s32.s8.s8.s32", 4, 2, 4)
  MMA("m16n8k32", "satfinite.s32.s8.s8.s32", 4, 2, 4)
  MMA("m16n8k32", "s32.u4.s4.s32", 2, 1, 4)
  MMA("m16n8k64", "s32.s4.s4.s32", 4, 2, 4)
#endif
#if __CUDA_ARCH__ >= 890
  MMA("m16n8k16", "f32.e5m2.e4m3.f32", 2, 1, 4)
  MMA("m16n8k32", "f32.e4m3.e5m2.f32", 4, 2, 4)
  MMA("m16n8k32", "f16.e4m3.e4m3.f16", 4, 2, 2)
#endif
}

KERNEL mma_f64(const __grid_constant__ Text form, const Doubles* as, const Doubles* bs,
               const Doubles* cs, Doubles* out) {
#if __CUDA_ARCH__ >= 800
  const Doubles a = as[threadIdx.x], b = bs[threadIdx.x], c = cs[threadIdx.x];
  double d[4];
  MMA_F64("m8n8k4", "f64.f64.f64.f64", 1, 1, 2)
  MMA_F64("m8n8k4", "rp.f64.f64.f64.f64", 1, 1, 2)
#endif
#if __CUDA_ARCH__ >= 900
  MMA_F64("m16n8k4", "f64.f64.f64.f64", 2, 1, 4)
  MMA_F64("m16n8k8", "f64.f64.f64.f64", 4, 2, 4)
  MMA_F64("m16n8k16", "f64.f64.f64.f64", 8, 4, 4)
#endif
}

#define X1 "{%0}"
#define X2 "{%0, %1}"
#define X4 "{%0, %1, %2, %3}"
#define MOVE(name, instruction, constraint, address)                      \
  if (form.is(name)) {                                                    \
    asm volatile(instruction ";"                                          \
                 : "+r"(mine.x), "+r"(mine.y), "+r"(mine.z), "+r"(mine.w) \
                 : constraint(address)                                    \
                 : "memory");                                             \
  }
#define LOAD(name, registers)                                                                  \
  MOVE("ldmatrix." name, "ldmatrix.sync.aligned.m8n8." name ".shared.b16 " registers ", [%4]", \
       "r", row)
#define STORE(name, registers)                                                                   \
  MOVE("stmatrix." name, "stmatrix.sync.aligned.m8n8." name ".shared.b16 [%4], " registers, "r", \
       row)

// Runs one instruction on 32 rows of shared memory and four registers a lane, and returns both.
KERNEL move_matrices(const __grid_constant__ Text form, const int* row_of_lane, uint4* rows,
                     uint4* registers) {
  __shared__ uint4 tile[32];
  const int lane = threadIdx.x;
  tile[lane] = rows[lane];
  uint4 mine = registers[lane];
  __syncwarp();
  const uint4* pointer = &tile[row_of_lane[lane]];
  const uint32_t row = shared_address(pointer);
  LOAD("x1", X1)
  LOAD("x2", X2)
  LOAD("x4", X4)
  LOAD("x1.trans", X1)
  LOAD("x2.trans", X2)
  LOAD("x4.trans", X4)
  MOVE("ldmatrix.x4.generic", "ldmatrix.sync.aligned.m8n8.x4.b16 " X4 ", [%4]", "l", pointer)
  MOVE("movmatrix", "movmatrix.sync.aligned.m8n8.trans.b16 %0, %0", "r", row)
#if __CUDA_ARCH__ >= 900
  STORE("x1", X1)
  STORE("x2", X2)
  STORE("x4", X4)
  STORE("x1.trans", X1)
  STORE("x2.trans", X2)
  STORE("x4.trans", X4)
#endif
  __syncwarp();
  rows[lane] = tile[lane];
  registers[lane] = mine;
}

// C = A * B^T for 32 columns, as fast kernels do it: three stages of cp.async feed ldmatrix and
// mma. Each block takes 32 rows, and each of its four warps a 16x16 tile.
KERNEL pipelined_gemm(const uint16_t* a, const uint16_t* b, float* c, int rows, int depth) {
#if __CUDA_ARCH__ >= 800
  constexpr int kStages = 3;
  __shared__ __align__(16) uint16_t tiles[kStages][2][32][24];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, steps = depth / 16;

  const auto fetch = [&](int step) {
    const int side = threadIdx.x / 64, row = threadIdx.x / 2 % 32, column = threadIdx.x % 2 * 8;
    const int source_row = side ? row : blockIdx.x * 32 + row;
    if (step < steps) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                       shared_address(&tiles[step % kStages][side][row][column])),
                   "l"((side ? b : a) + source_row * depth + step * 16 + column),
                   "r"(side || source_row < rows ? 16 : 0));
    }
    asm volatile("cp.async.commit_group;");
  };

  float sums[2][4] = {};
  for (int step = 0; step < kStages - 1; ++step) fetch(step);
  for (int step = 0; step < steps; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
    fetch(step + kStages - 1);
    uint32_t parts[2][4];
    for (int side = 0; side < 2; ++side) {
      const int row = (side ? warp % 2 : warp / 2) * 16 + lane % 16;
      uint32_t* part = parts[side];
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(part[0]), "=r"(part[1]), "=r"(part[2]), "=r"(part[3])
                   : "r"(shared_address(&tiles[step % kStages][side][row][lane / 16 * 8])));
    }
    for (int half = 0; half < 2; ++half) {
      float* sum = sums[half];
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(parts[0][0]), "r"(parts[0][1]), "r"(parts[0][2]), "r"(parts[0][3]),
            "r"(parts[1][half]), "r"(parts[1][half + 2]));
    }
  }
  for (int i = 0; i < 8; ++i) {
    const int row = blockIdx.x * 32 + warp / 2 * 16 + i / 2 % 2 * 8 + lane / 4;
    const int column = warp % 2 * 16 + i / 4 * 8 + lane % 4 * 2 + i % 2;
    if (row < rows) c[row * 32 + column] = sums[i / 4][i % 4];
  }
#endif
}
