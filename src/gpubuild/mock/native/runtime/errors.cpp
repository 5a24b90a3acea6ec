#include <set>

#include "core/support.h"
#include "runtime/entry.h"
#include "stubs.h"

namespace {

struct ErrorTexts {
  mock::Mutex mutex;
  std::set<std::string> kept;  // Callers may hold on to the pointers for ever.
};

// Programs and tests match on these.
const char* UsualText(cudaError_t error) {
  // clang-format off
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorAssert: return "device-side assert triggered";
    case cudaErrorCooperativeLaunchTooLarge: return "too many blocks in cooperative launch";
    case cudaErrorInitializationError: return "initialization error";
    case cudaErrorLaunchTimeout: return "the launch timed out and was terminated";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    case cudaErrorNotPermitted: return "operation not permitted";
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle: return "invalid resource handle";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorLaunchFailure: return "unspecified launch failure";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorMisalignedAddress: return "misaligned address";
    case cudaErrorNoDevice: return "no CUDA-capable device is detected";
    case cudaErrorNotSupported: return "operation not supported";
    default: return cudaGetErrorName(error);
  }
  // clang-format on
}

}  // namespace

int FailAsUnsupported(const char* function) {
  return mock::Remember(mock::UnsupportedCall(function));
}

cudaError_t cudaGetLastError() { return mock::TakeLastError(); }

cudaError_t cudaPeekAtLastError() { return mock::PeekLastError(); }

const char* cudaGetErrorName(cudaError_t error) {
#define ERROR_NAME(name) \
  if (error == name) return #name;
#include "runtime_errors.inc"
#undef ERROR_NAME
  return "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t error) {
  std::string explanation = mock::Explanation(error);
  if (explanation.empty()) return UsualText(error);
  auto& texts = mock::Immortal<ErrorTexts>();
  mock::Lock lock(texts.mutex);
  std::string text = mock::Format("%s (mock CUDA: %s)", UsualText(error), explanation.c_str());
  return texts.kept.insert(text).first->c_str();
}
