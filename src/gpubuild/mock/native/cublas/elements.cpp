#include "cublas/elements.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace blas {
namespace {

template <typename T>
T Get(const char* element) {
  T value;
  memcpy(&value, element, sizeof value);
  return value;
}

template <typename T>
void Put(T value, char* element) {
  memcpy(element, &value, sizeof value);
}

// half and bfloat16.
template <int kFractionBits>
struct SmallFloat {
  static constexpr int kSign = 0x8000;
  static constexpr int kImplicitOne = 1 << kFractionBits;
  static constexpr int kInfinity = kSign - kImplicitOne;
  static constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));

  static double Decode(uint16_t bits) {
    const int magnitude = bits & ~kSign;
    const int binades = std::max((magnitude >> kFractionBits) - 1, 0);
    const double value = magnitude > kInfinity ? NAN
                         : magnitude == kInfinity
                             ? INFINITY
                             : std::ldexp(magnitude - binades * kImplicitOne,
                                          kLeastExponent + binades - kFractionBits);
    return bits & kSign ? -value : value;
  }

  static uint16_t Encode(double value) {
    if (std::isnan(value)) return kSign - 1;
    const int exponent = std::clamp(std::ilogb(value), kLeastExponent, 1 - kLeastExponent);
    const double steps = std::nearbyint(std::ldexp(std::fabs(value), kFractionBits - exponent));
    const int magnitude =
        std::min<double>((exponent - kLeastExponent) * kImplicitOne + steps, kInfinity);
    return magnitude | (std::signbit(value) ? kSign : 0);
  }
};

using Half = SmallFloat<10>;
using BFloat16 = SmallFloat<7>;

}  // namespace

size_t BytesOf(cudaDataType type) {
  return type == CUDA_R_8I                           ? 1
         : type == CUDA_R_16F || type == CUDA_R_16BF ? 2
         : type == CUDA_R_64F                        ? 8
                                                     : 4;
}

// clang-format off
double Load(cudaDataType type, const char* element) {
  switch (type) {
    case CUDA_R_8I: return Get<int8_t>(element);
    case CUDA_R_32I: return Get<int32_t>(element);
    case CUDA_R_16F: return Half::Decode(Get<uint16_t>(element));
    case CUDA_R_16BF: return BFloat16::Decode(Get<uint16_t>(element));
    case CUDA_R_32F: return Get<float>(element);
    default: return Get<double>(element);
  }
}

void Store(cudaDataType type, double value, char* element) {
  switch (type) {
    case CUDA_R_32I: return Put<uint32_t>(static_cast<int64_t>(std::fmod(value, 0x1p32)), element);
    case CUDA_R_16F: return Put(Half::Encode(value), element);
    case CUDA_R_16BF: return Put(BFloat16::Encode(value), element);
    case CUDA_R_32F: return Put<float>(value, element);
    default: return Put(value, element);
  }
}
// clang-format on

}  // namespace blas
