// Host code as an extension has it: owners of device memory, and calls through cuBLAS's own header.
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstring>
#include <map>
#include <vector>

namespace {

float* workspace = nullptr;

struct Owner {
  Owner() { cudaMalloc(&data, 64); }
  ~Owner() { cudaFree(data); }
  float* data;
};

}  // namespace

extern "C" {

void with_static_shared(float* out, int dynamic_bytes);

void use_and_forget(int bytes) {
  float* scratch;
  cudaMalloc(&scratch, bytes);  // forgotten
  with_static_shared(scratch, 0);
}

void forget_a_list(int count) {
  std::vector<float*> list(count);
  for (float*& entry : list) cudaMallocAsync(&entry, 8, nullptr);
}

void forget_managed() {
  float* scratch;
  cudaMallocManaged(&scratch, 100);
}

void use_and_free() { with_static_shared(Owner().data, 0); }

void replace_workspace(int free_the_last) {
  if (free_the_last) cudaFree(workspace);
  cudaMalloc(&workspace, 48);
}

void keep_in_odd_places() {
  static std::map<int, char*> cache;
  cudaMalloc(&cache[0], 16);
  cudaMallocManaged(&cache[1], 16);
  cudaMalloc(&cache[2], 16);
  cache[2] += 16;

  thread_local char* per_thread;
  cudaMalloc(&per_thread, 16);

  static char packed[16];
  char* pointer;
  cudaMalloc(&pointer, 16);
  memcpy(packed + 3, &pointer, sizeof pointer);

  static char* table;
  cudaMalloc(&table, 1ull << 30);
  cudaMalloc(&pointer, 16);
  cudaMemcpy(table + (1 << 29), &pointer, sizeof pointer, cudaMemcpyHostToDevice);
}

void* new_buffer() {
  void* buffer;
  cudaMalloc(&buffer, 32);
  return buffer;
}

Owner* new_owner() { return new Owner; }
void delete_owner(Owner* owner) { delete owner; }

// c = a b for 2x2 matrices, by each signature that the mock declares for itself.
int multiply(int how, cublasHandle_t handle, float* a, float* b, float* c, float** abc) {
  const float one = 1, zero = 0;
  const auto as_is = CUBLAS_OP_N;
  const auto f32 = CUDA_R_32F;
  switch (how) {
    case 0:
      return cublasSgemm(handle, as_is, as_is, 2, 2, 2, &one, a, 2, b, 2, &zero, c, 2);
    case 1:
      return cublasSgemmEx(handle, as_is, as_is, 2, 2, 2, &one, a, f32, 2, b, f32, 2, &zero, c, f32, 2);
    case 2:
      return cublasSgemmBatched(handle, as_is, as_is, 2, 2, 2, &one, abc, 2, abc + 1, 2, &zero, abc + 2, 2, 1);
    case 3:  // A column at a time.
      return cublasSgemmStridedBatched(handle, as_is, as_is, 2, 1, 2, &one, a, 2, 0, b, 2, 2, &zero, c, 2, 2, 2);
    case 4:  // With a cudaDataType as the compute type, which the header converts.
      return cublasGemmEx(handle, as_is, as_is, 2, 2, 2, &one, a, f32, 2, b, f32, 2, &zero, c, f32, 2, f32, CUBLAS_GEMM_DEFAULT);
    case 5: {
      void** arrays = reinterpret_cast<void**>(abc);
      return cublasGemmBatchedEx(handle, as_is, as_is, 2, 2, 2, &one, arrays, f32, 2, arrays + 1, f32, 2, &zero, arrays + 2, f32, 2, 1, CUBLAS_COMPUTE_32F_FAST_TF32, CUBLAS_GEMM_DEFAULT);
    }
    case 6:
      return cublasGemmStridedBatchedEx(handle, as_is, as_is, 2, 1, 2, &one, a, f32, 2, 0, b, f32, 2, 2, &zero, c, f32, 2, 2, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    default:
      return cublasSgemv(handle, as_is, 2, 2, &one, a, 2, b, 1, &zero, c, 1) |
             cublasSgemv(handle, as_is, 2, 2, &one, a, 2, b + 2, 1, &zero, c + 2, 1);
  }
}
}
