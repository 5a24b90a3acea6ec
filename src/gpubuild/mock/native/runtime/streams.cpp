#include "core/streams.h"

#include <algorithm>

#include "core/devices.h"
#include "core/queue/capture.h"
#include "core/queue/events.h"
#include "core/queue/host_functions.h"
#include "core/support.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

// That work is not done yet is an answer, and is not kept as the thread's last error.
cudaError_t Answer(cudaError_t result) {
  return result == cudaErrorNotReady ? result : Remember(result);
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = kLeastPriority;
  if (greatest) *greatest = kGreatestPriority;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  RETURN_IF_ERROR(UseCurrentDevice());
  RETURN_IF_ERROR(CheckCanWork());
  if (flags & ~cudaStreamNonBlocking) return Remember(cudaErrorInvalidValue);
  return Give(stream, CreateStream(flags, std::clamp(priority, kGreatestPriority, kLeastPriority)));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, kLeastPriority);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return Remember(DestroyStream(stream)); }

cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
  Stream stream;
  RETURN_IF_ERROR(FindStream(handle, &stream));
  return Give(priority, stream.priority);
}

cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
  Stream stream;
  RETURN_IF_ERROR(FindStream(handle, &stream));
  return Give(flags, stream.flags);
}

cudaError_t cudaStreamGetDevice(cudaStream_t handle, int* device) {
  Stream stream;
  RETURN_IF_ERROR(FindStream(handle, &stream));
  return Give(device, stream.device);
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return Remember(GetStreamId(stream, id));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  RETURN_IF_ERROR(WaitForStream(stream));
  return Remember(TakeDeviceError());
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const cudaError_t result = QueryStream(stream);
  return Answer(result ? result : TakeDeviceError());
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  RETURN_IF_ERROR(CheckFlags(__func__, flags, cudaEventWaitExternal));
  return Remember(WaitInStream(stream, event, flags));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  RETURN_IF_ERROR(function ? CheckCanWork() : cudaErrorInvalidValue);
  CheckDoesNotEscapeCapture(stream, __func__, /*is_kernel=*/false);
  return Remember(Submit(stream, HostOperation(LabelOfCall(__func__), function, data)));
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
  RETURN_IF_ERROR(callback && !flags ? CheckCanWork() : cudaErrorInvalidValue);
  RETURN_IF_ERROR(CheckIsNotCapturing(stream, "cudaStreamAddCallback is given"));
  const auto call = [=](cudaError_t status) { callback(stream, status, data); };
  return Remember(Submit(stream, HostOperation(LabelOfCall(__func__), call)));
}

// A stream's attributes are hints, which cannot change a result.
cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID,
                                   const cudaStreamAttrValue*) {
  return Remember(CheckStream(stream));
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  RETURN_IF_ERROR(UseCurrentDevice());
  constexpr unsigned kKnown =
      cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess;
  const bool shared_and_timed =
      (flags & cudaEventInterprocess) && !(flags & cudaEventDisableTiming);
  if ((flags & ~kKnown) || shared_and_timed) return Remember(cudaErrorInvalidValue);
  return Give(event, CreateEvent(flags));
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return Remember(DestroyEvent(event)); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Remember(RecordEvent(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  RETURN_IF_ERROR(CheckFlags(__func__, flags, cudaEventRecordExternal));
  return Remember(RecordEvent(event, stream, flags));
}

// This leaves the device's error pending: torch's allocators ask where they cannot throw.
cudaError_t cudaEventQuery(cudaEvent_t event) { return Answer(QueryEvent(event)); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  RETURN_IF_ERROR(WaitForEvent(event));
  // torch's allocator has taken the event out of its list by now, and would trip over the gap
  // later.
  if (PeekLastError() && LibraryAt(__builtin_return_address(0)).starts_with("libc10_cuda"))
    return cudaSuccess;
  return Remember(TakeDeviceError());
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  RETURN_IF_ERROR(CheckCanWork());
  return Answer(TimeBetween(start, end, milliseconds));
}
