#include <new>

#define KERNEL extern "C" __global__ void

using Operation = int (*)(int, int);

__device__ int add(int a, int b) { return a + b; }
__device__ int multiply(int a, int b) { return a * b; }
__device__ int subtract(int a, int b) { return a - b; }
__device__ Operation operations[] = {add, multiply, nullptr};

KERNEL call_from_table(int* out) { out[threadIdx.x] = operations[threadIdx.x](6, 7); }
KERNEL store_pointer(Operation* slot) { *slot = subtract; }
KERNEL call_stored(const Operation* slot, int* out) { *out = (*slot)(6, 7); }

struct Shape {
  __device__ virtual float area() const = 0;
  float size = 3;
};

struct Square : Shape {
  __device__ float area() const override { return size * size; }
};

struct Triangle : Shape {
  __device__ float area() const override { return size * size / 2; }
};

KERNEL make_shapes(char* memory) {
  new (memory) Square;
  new (memory + sizeof(Square)) Triangle;
}

KERNEL measure_shapes(const char* memory, float* out) {
  out[threadIdx.x] = reinterpret_cast<const Shape*>(memory + sizeof(Square) * threadIdx.x)->area();
}
