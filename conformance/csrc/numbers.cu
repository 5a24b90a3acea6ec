#include <cuda_fp8.h>

#include "common.cuh"

__device__ int position() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL to_fp8(const float2* floats, const __half2* halves, int is_e5m2, uint16_t* from_floats,
              uint16_t* from_halves) {
  const int i = position();
  const auto format = is_e5m2 ? __NV_E5M2 : __NV_E4M3;
  from_floats[i] = __nv_cvt_float2_to_fp8x2(floats[i], __NV_SATFINITE, format);
  from_halves[i] = __nv_cvt_halfraw2_to_fp8x2(halves[i], __NV_SATFINITE, format);
}

KERNEL from_fp8(const uint16_t* pairs, int is_e5m2, __half2* out) {
  const int i = position();
  out[i] = __nv_cvt_fp8x2_to_halfraw2(pairs[i], is_e5m2 ? __NV_E5M2 : __NV_E4M3);
}

#define INTRINSIC(name, ...) \
  if (form.is(#name)) out[i] = __##name(__VA_ARGS__);
#define BOTH_WIDTHS(name) INTRINSIC(name##2, a, b) INTRINSIC(name##4, a, b)
#define BOTH_SIGNS(name) BOTH_WIDTHS(name##s) BOTH_WIDTHS(name##u)

KERNEL simd(const __grid_constant__ Text form, const uint32_t* as, const uint32_t* bs,
            uint32_t* out) {
  const int i = position();
  const uint32_t a = as[i], b = bs[i];
  BOTH_WIDTHS(vadd)
  BOTH_WIDTHS(vsub)
  BOTH_WIDTHS(vaddss)
  BOTH_WIDTHS(vaddus)
  BOTH_WIDTHS(vsubss)
  BOTH_WIDTHS(vsubus)
  BOTH_WIDTHS(vcmpne)
  BOTH_SIGNS(vcmpgt)
  BOTH_SIGNS(vsetle)
  BOTH_SIGNS(vabsdiff)
  BOTH_SIGNS(vavg)
  BOTH_SIGNS(vmax)
  BOTH_SIGNS(vmin)
  BOTH_SIGNS(vsad)
  INTRINSIC(vimax_s16x2_relu, a, b)
}

template <class T>
__device__ void math(const Text& name, const T* x, T* out) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
#define FUNCTION(function) \
  if (name.is(#function)) out[at] = function(x[at]);
  FUNCTION(exp) FUNCTION(log) FUNCTION(log1p) FUNCTION(sin) FUNCTION(cos) FUNCTION(tanh);
  FUNCTION(erf) FUNCTION(sqrt) FUNCTION(rsqrt);
}

KERNEL math_in_f32(const __grid_constant__ Text name, const float* x, float* out) {
  math(name, x, out);
}

KERNEL math_in_f64(const __grid_constant__ Text name, const double* x, double* out) {
  math(name, x, out);
}
