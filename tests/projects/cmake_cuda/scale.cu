__global__ void scale_kernel(float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= 2.0f;
}

extern "C" void scale(float* values, int count) {
  scale_kernel<<<(count + 63) / 64, 64>>>(values, count);
}
