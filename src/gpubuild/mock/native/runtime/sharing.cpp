// Memory and events that are shared between processes.
#include "core/storage/sharing.h"

#include <unistd.h>

#include <cstring>

#include "core/devices.h"
#include "core/queue/events.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

constexpr uint64_t kMemoryHandleMark = 0x6d6f'636b'2d6d'656d;
constexpr uint64_t kEventHandleMark = 0x6d6f'636b'2d65'7674;

struct MemoryHandle {
  uint64_t mark;
  SharedMemoryHandle memory;
};

struct EventHandle {
  uint64_t mark;
  int64_t process;
};

// Programs compare handles, so the bytes that are left over are zero.
template <typename To, typename From>
To Repacked(const From& from) {
  static_assert(sizeof from <= CUDA_IPC_HANDLE_SIZE && sizeof(To) <= CUDA_IPC_HANDLE_SIZE);
  To to{};
  memcpy(&to, &from, std::min(sizeof to, sizeof from));
  return to;
}

cudaError_t NotAHandle(const char* function) {
  return BadCall(cudaErrorInvalidValue, Format("%s is given bytes that are no handle", function));
}

}  // namespace

// As in CUDA, the handle is for the whole allocation that the pointer lies in.
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  RETURN_IF_ERROR(UseCurrentDevice());
  const auto allocation = AllocationAt(AddressOf(pointer));
  const bool is_plain = allocation && allocation->kind == MemoryKind::kDevice && !allocation->pool;
  if (!is_plain && !(allocation && allocation->segment)) {
    return BadCall(cudaErrorInvalidValue, Format("%s needs memory from cudaMalloc", __func__));
  }
  MemoryHandle shared{kMemoryHandleMark, {}};
  RETURN_IF_ERROR(ShareMemory(*allocation, &shared.memory));
  return Give(handle, Repacked<cudaIpcMemHandle_t>(shared));
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  RETURN_IF_ERROR(UseCurrentDevice());
  RETURN_IF_ERROR(CheckCanWork());
  RETURN_IF_ERROR(CheckFlags(__func__, flags, cudaIpcMemLazyEnablePeerAccess));
  RETURN_IF_ERROR(Give(pointer, nullptr));
  const auto shared = Repacked<MemoryHandle>(handle);
  if (shared.mark != kMemoryHandleMark) return NotAHandle(__func__);
  return Remember(OpenSharedMemory(shared.memory, pointer));
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) { return Remember(CloseSharedMemory(pointer)); }

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t shared) {
  std::shared_ptr<Event> event;
  RETURN_IF_ERROR(FindEvent(shared, &event));
  if (!(event->flags & cudaEventInterprocess)) {
    return BadCall(cudaErrorInvalidResourceHandle,
                   Format("%s needs an event with the flag cudaEventInterprocess", __func__));
  }
  return Give(handle, Repacked<cudaIpcEventHandle_t>(EventHandle{kEventHandleMark, getpid()}));
}

// Recording such an event finishes the work before it, so the other process has nothing to wait
// for.
cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  const auto shared = Repacked<EventHandle>(handle);
  if (shared.mark != kEventHandleMark) return NotAHandle(__func__);
  if (shared.process == getpid()) {
    return BadCall(cudaErrorDeviceUninitialized,
                   "an event handle is opened by the process that made it");
  }
  return cudaEventCreateWithFlags(event, cudaEventInterprocess | cudaEventDisableTiming);
}
