#include "core/streams.h"

#include <algorithm>

#include "core/devices.h"
#include "core/support.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

constexpr int kLeastPriority = 0;
constexpr int kGreatestPriority = -5;

thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

// The stream's earlier work is done, so the callback is due at once.
template <typename Call>
cudaError_t CallBack(cudaStream_t stream, const Call& call) {
  RETURN_IF_ERROR(CheckStream(stream));
  RETURN_IF_ERROR(CheckCanWork());
  SetInStreamCallback(true);
  call();
  SetInStreamCallback(false);
  return cudaSuccess;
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
  RETURN_IF_ERROR(CheckStream(stream));
  return Give(id, AddressOf(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  RETURN_IF_ERROR(CheckStream(stream));
  return Remember(TakeDeviceError());
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  RETURN_IF_ERROR(CheckFlags(__func__, flags, cudaEventWaitExternal));
  RETURN_IF_ERROR(CheckStream(stream));
  return cudaEventQuery(event);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  if (!function) return Remember(cudaErrorInvalidValue);
  return CallBack(stream, [&] { function(data); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
  if (!callback || flags) return Remember(cudaErrorInvalidValue);
  return CallBack(stream, [&] { callback(stream, cudaSuccess, data); });
}

// A stream's attributes are hints, which cannot change a result.
cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID,
                                   const cudaStreamAttrValue*) {
  return Remember(CheckStream(stream));
}

// A capture cannot begin, so no stream is ever in one.
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  RETURN_IF_ERROR(CheckStream(stream));
  return Give(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
                                     const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  if (!mode) return Remember(cudaErrorInvalidValue);
  std::swap(*mode, capture_mode);
  return cudaSuccess;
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
  return cudaEventRecord(event, stream);
}

// This leaves the device's error pending: torch's allocators ask where they cannot throw.
cudaError_t cudaEventQuery(cudaEvent_t handle) {
  Event event;
  return Remember(FindEvent(handle, &event));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  RETURN_IF_ERROR(cudaEventQuery(event));
  // torch's allocator has taken the event out of its list by now, and would trip over the gap
  // later.
  if (PeekLastError() && LibraryAt(__builtin_return_address(0)).starts_with("libc10_cuda"))
    return cudaSuccess;
  return Remember(TakeDeviceError());
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start_handle,
                                 cudaEvent_t end_handle) {
  RETURN_IF_ERROR(CheckCanWork());
  Event start, end;
  RETURN_IF_ERROR(FindEvent(start_handle, &start));
  RETURN_IF_ERROR(FindEvent(end_handle, &end));
  if (!start.recorded_at || !end.recorded_at || start.device != end.device ||
      ((start.flags | end.flags) & cudaEventDisableTiming)) {
    return Remember(cudaErrorInvalidResourceHandle);
  }
  std::chrono::duration<float, std::milli> elapsed = *end.recorded_at - *start.recorded_at;
  return Give(milliseconds, elapsed.count());
}
