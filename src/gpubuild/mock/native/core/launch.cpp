#include "core/launch.h"

#include <unistd.h>

#include <set>

#include "core/activity.h"
#include "core/devices.h"
#include "core/errors.h"
#include "core/fatbin.h"
#include "core/launch_limits.h"
#include "core/modules.h"
#include "core/settings.h"
#include "core/streams.h"
#include "core/support.h"
#include "core/translator.h"

namespace mock {
namespace {

// One kernel runs at a time, which is what makes its atomics atomic.
struct KernelLock {
  Mutex mutex;
};

struct RunningKernel {
  Module& module;
  int device;
  // Keeps spans valid if another thread frees the memory.
  std::set<std::shared_ptr<Allocation>> touched = {};
  // Set if memory was refused for a reason that is the mock's, and already reported.
  cudaError_t refusal = cudaSuccess;
};

int FindSpan(void* context, uint64_t address, MockSpan* span) {
  auto& running = *static_cast<RunningKernel*>(context);
  auto allocation = AllocationAt(address);
  if (!allocation) return 0;
  const bool reachable = allocation->host_can_touch() || allocation->device == running.device ||
                         (GpuAt(running.device).peers >> allocation->device & 1);
  if (!reachable) return 0;
  if (cudaError_t error = CheckValueIsKnown(*allocation, 0, allocation->bytes)) {
    running.refusal = error;
    return 0;
  }
  running.touched.insert(allocation);
  *span = {allocation->begin, allocation->end(),
           AddressOf(allocation->backing.get()) - allocation->begin};
  return 1;
}

uint64_t FindModuleVariable(void* context, const char* name, uint64_t bytes, const void* initial) {
  auto& running = *static_cast<RunningKernel*>(context);
  auto variable =
      InitializedVariable(running.module, name, bytes, static_cast<const char*>(initial));
  if (!variable) running.refusal = cudaErrorMemoryAllocation;
  return variable ? variable->begin : 0;
}

// A cached binary names the files of the worktree that compiled it, which may since have gone.
std::string InThisWorktree(const std::string& location) {
  const auto exists = [](const std::string& path) { return access(path.c_str(), F_OK) == 0; };
  const std::string& worktree = GetSettings().worktree;
  const std::string file = location.substr(0, location.rfind(':'));
  if (worktree.empty() || file[0] != '/') return location;
  for (size_t at = 0; at != std::string::npos; at = file.find('/', at + 1)) {
    const bool from_a_worktree = !exists(file) || exists(file.substr(0, at) + "/.gpubuild");
    if (from_a_worktree && exists(worktree + file.substr(at)))
      return worktree + location.substr(at);
  }
  return location;
}

cudaError_t ReportStop(const Kernel& kernel, MockStatus status, const MockStop& stop, int device) {
  const std::string name = Demangle(kernel.mangled_name);
  const std::string line = *stop.location ? " at " + InThisWorktree(stop.location) : "";
  const std::string message = Format("%s%s, block (%u, %u, %u), thread (%u, %u, %u)", stop.what,
                                     line.c_str(), stop.block[0], stop.block[1], stop.block[2],
                                     stop.thread[0], stop.thread[1], stop.thread[2]);
  switch (status) {
    case MOCK_OK:
      return cudaSuccess;
    case MOCK_UNSUPPORTED:
      return Fail(cudaErrorNotSupported, {Kind::kUnsupported, stop.what + line, name});
    case MOCK_OUT_OF_BOUNDS: {
      if (!stop.address) return Fail(cudaErrorIllegalAddress, {Kind::kOutOfBounds, message, name});
      Finding cause = ExplainBadAddress(stop.address, device);
      return Fail(cudaErrorIllegalAddress, {cause.kind, message + ": " + cause.message, name});
    }
    case MOCK_MISALIGNED:
      return Fail(cudaErrorMisalignedAddress, {Kind::kMisaligned, message, name});
    case MOCK_TRAP:
      return Fail(cudaErrorLaunchFailure, {Kind::kTrap, message, name});
    case MOCK_DEADLOCK:
      return Fail(cudaErrorLaunchTimeout, {Kind::kDeadlock, message, name});
  }
  return Fail(cudaErrorUnknown, {Kind::kInternal, Format("unknown status %d", status), name});
}

cudaError_t RunKernel(const Kernel& kernel, const MockKernel& code, const LaunchShape& shape,
                      void** arguments) {
  RunningKernel running{*kernel.module, CurrentDevice()};
  MockLaunch launch{};
  launch.grid[0] = shape.grid.x;
  launch.grid[1] = shape.grid.y;
  launch.grid[2] = shape.grid.z;
  launch.block[0] = shape.block.x;
  launch.block[1] = shape.block.y;
  launch.block[2] = shape.block.z;
  launch.dynamic_shared_bytes = shape.dynamic_shared_bytes;
  launch.multiprocessors = GpuAt(running.device).card.multiprocessors;
  launch.arguments = arguments;
  launch.context = &running;
  launch.find_span = FindSpan;
  launch.find_variable = FindModuleVariable;
  MockStop stop{};
  CountActivity();
  MockStatus status = code.run(&launch, &stop);
  if (status == MOCK_OK) return cudaSuccess;
  return running.refusal ? running.refusal : ReportStop(kernel, status, stop, running.device);
}

const Card& CurrentCard() { return GpuAt(CurrentDevice()).card; }

// Zero if the kernel cannot be translated: its dynamic shared memory can be checked all the same.
size_t StaticSharedBytes(Kernel& kernel) {
  const MockKernel* code = Translate(kernel, CurrentCard().arch()).code;
  return code ? code->static_shared_bytes : 0;
}

size_t DynamicSharedLimit(Kernel& kernel) {
  auto found = kernel.dynamic_shared_limit_by_device.find(CurrentDevice());
  if (found != kernel.dynamic_shared_limit_by_device.end()) return found->second;
  const size_t available = CurrentCard().shared_per_block;
  return available - std::min(available, StaticSharedBytes(kernel));
}

cudaError_t Refuse(const Kernel& kernel, cudaError_t error, Kind kind, const std::string& problem) {
  return Fail(error, {kind, problem, Demangle(kernel.mangled_name)});
}

cudaError_t ReportUntranslated(const Translation& translation) {
  const bool unsupported = translation.failure.kind == Kind::kUnsupported;
  return Fail(unsupported ? cudaErrorNotSupported : cudaErrorUnknown, translation.failure);
}

cudaError_t CheckLaunch(Kernel& kernel, const LaunchShape& shape) {
  const Card& card = CurrentCard();
  Stream stream;
  if (cudaError_t error = FindStream(shape.stream, &stream)) return error;
  if (stream.device != CurrentDevice()) {
    return Refuse(
        kernel, cudaErrorInvalidResourceHandle, Kind::kWrongDevice,
        Format("its stream is on cuda:%d, but the launch is on cuda:%d (is a device guard "
               "missing?)",
               stream.device, CurrentDevice()));
  }
  std::string problem = CheckGeometry(card, shape.grid, shape.block);
  if (!problem.empty())
    return Refuse(kernel, cudaErrorInvalidConfiguration, Kind::kBadLaunch, problem);

  problem = CheckSharedMemory(card, StaticSharedBytes(kernel), shape.dynamic_shared_bytes,
                              DynamicSharedLimit(kernel));
  const MockKernel* code = Translate(kernel, card.arch()).code;
  if (problem.empty() && code) problem = CheckLaunchBounds(*code, shape.block);
  if (!problem.empty()) return Refuse(kernel, cudaErrorInvalidValue, Kind::kBadLaunch, problem);
  return cudaSuccess;
}

}  // namespace

cudaError_t Launch(const void* host_function, const LaunchShape& shape, void** arguments) {
  Lock lock(Immortal<KernelLock>().mutex);
  Kernel* kernel;
  if (cudaError_t error = FindKernel(host_function, &kernel)) return error;
  if (cudaError_t error = CheckLaunch(*kernel, shape)) return error;
  const Translation& translation = Translate(*kernel, CurrentCard().arch());
  if (!translation.code) {
    // Also the device's error, so that the output cannot be copied back as if it were right.
    cudaError_t error = ReportUntranslated(translation);
    SetDeviceError(error);
    return error;
  }
  if (cudaError_t error = RunKernel(*kernel, *translation.code, shape, arguments))
    SetDeviceError(error);
  return cudaSuccess;
}

cudaError_t GetKernelAttributes(const void* host_function, cudaFuncAttributes* attributes) {
  Lock lock(Immortal<KernelLock>().mutex);
  Kernel* kernel;
  if (cudaError_t error = FindKernel(host_function, &kernel)) return error;
  const Card& card = CurrentCard();
  const Translation& translation = Translate(*kernel, card.arch());
  if (!translation.code) return ReportUntranslated(translation);
  const MockKernel& code = *translation.code;
  *attributes = {};
  attributes->sharedSizeBytes = code.static_shared_bytes;
  attributes->maxDynamicSharedSizeBytes = DynamicSharedLimit(*kernel);
  attributes->maxThreadsPerBlock = code.max_threads ? code.max_threads : card.threads_per_block;
  // PTX does not say how many registers a kernel gets. This many never limit occupancy.
  attributes->numRegs = 32;
  // CUB picks its block sizes by this, so it has to be that of the code which will run.
  attributes->ptxVersion = PtxArchFor(FatbinOf(kernel->module->fatbin_wrapper), card.arch());
  attributes->binaryVersion = card.arch();
  return cudaSuccess;
}

cudaError_t SetDynamicSharedLimit(const void* host_function, int bytes) {
  Lock lock(Immortal<KernelLock>().mutex);
  Kernel* kernel;
  if (cudaError_t error = FindKernel(host_function, &kernel)) return error;
  if (bytes < 0) return cudaErrorInvalidValue;
  std::string problem = CheckSharedMemory(CurrentCard(), StaticSharedBytes(*kernel), bytes, bytes);
  if (!problem.empty()) return Refuse(*kernel, cudaErrorInvalidValue, Kind::kBadLaunch, problem);
  kernel->dynamic_shared_limit_by_device[CurrentDevice()] = bytes;
  return cudaSuccess;
}

}  // namespace mock
