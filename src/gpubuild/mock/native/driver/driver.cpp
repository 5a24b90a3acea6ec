// libcuda: enough to find the devices and their primary contexts. The rest are generated stubs.
// Nothing here touches the runtime's last error.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>

#include "core/attributes.h"
#include "core/devices.h"
#include "core/errors.h"
#include "core/support.h"
#include "stubs.h"

using namespace mock;

namespace {

// The two APIs number the errors that arise here, and device attributes, alike.
CUresult AsResult(cudaError_t error) { return static_cast<CUresult>(error); }

CUcontext ContextOf(int device) { return reinterpret_cast<CUcontext>(&GpuAt(device)); }

int DeviceOf(CUcontext context) {
  for (int device = 0; device < DeviceCount(); ++device) {
    if (ContextOf(device) == context) return device;
  }
  return -1;
}

// Where the first version of a function is still in use, the release that brought the second.
int ReleaseOfSecondVersion(const std::string& name) {
  return name == "cuGetProcAddress" ? 12000 : name == "cuCtxGetDevice" ? 13000 : 0;
}

// These tell their callers of every failure, which a <<<...>>> launch does not.
bool IsNvidiaLibrary(const std::string& file) {
  for (const char* name :
       {"libcublas", "libcudnn", "libcufft", "libcufile", "libcupti", "libcurand", "libcusolver",
        "libcusparse", "libnccl", "libnvJitLink", "libnvrtc", "libnvshmem"}) {
    if (file.rfind(name, 0) == 0) return true;
  }
  return false;
}

}  // namespace

#define RETURN_IF_NO_DEVICE(device)                                      \
  do {                                                                   \
    if (cudaError_t error = CheckDevice(device)) return AsResult(error); \
  } while (false)

int FailAsUnsupported(const char* function) { return AsResult(UnsupportedCall(function)); }

CUresult cuInit(unsigned) { return AsResult(CheckDevice(0)); }

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** text) {
  *text = nullptr;
#define ERROR_NAME(name) \
  if (error == name) *text = #name;
#include "driver_errors.inc"
#undef ERROR_NAME
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  if (error != CUDA_ERROR_NOT_SUPPORTED) return cuGetErrorName(error, text);
  *text = "operation not supported (mock CUDA: needs a real GPU)";
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int release, cuuint64_t,
                          CUdriverProcAddressQueryResult* status) {
  static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  *function = nullptr;
  if (release >= ReleaseOfSecondVersion(name))
    *function = dlsym(self, Format("%s_v2", name).c_str());
  if (!*function) *function = dlsym(self, name);
  if (status)
    *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

// A copy of the runtime that is linked into a library starts by asking for these private tables.
CUresult cuGetExportTable(const void**, const CUuuid*) {
  const std::string library = LibraryAt(__builtin_return_address(0));
  if (IsNvidiaLibrary(library)) return AsResult(Unsupported(library + " needs NVIDIA's driver"));
  // It asks only once. After that its launches do nothing, and the mock does not see them.
  return AsResult(UnsupportedFromNowOn(
      library + " has its own copy of the CUDA runtime (link it with -cudart shared)"));
}

CUresult cuDeviceGetCount(int* count) {
  *count = DeviceCount();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  RETURN_IF_NO_DEVICE(ordinal);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  RETURN_IF_NO_DEVICE(device);
  snprintf(name, length, "%s", GpuAt(device).Name().c_str());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  RETURN_IF_NO_DEVICE(device);
  *uuid = GpuAt(device).Uuid();
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  RETURN_IF_NO_DEVICE(device);
  *bytes = GpuAt(device).card.memory_bytes;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  RETURN_IF_NO_DEVICE(device);
  std::optional<int> known = AttributeOf(GpuAt(device), static_cast<cudaDeviceAttr>(attribute));
  if (!known) return CUDA_ERROR_NOT_SUPPORTED;
  *value = *known;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  RETURN_IF_NO_DEVICE(device);
  *flags = 0;
  *active = GpuAt(device).has_context;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  RETURN_IF_NO_DEVICE(device);
  GpuAt(device).has_context = true;
  *context = ContextOf(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return AsResult(CheckDevice(device)); }

CUresult cuCtxGetCurrent(CUcontext* context) {
  RETURN_IF_NO_DEVICE(CurrentDevice());
  *context = GpuAt(CurrentDevice()).has_context ? ContextOf(CurrentDevice()) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context) return CUDA_SUCCESS;
  return SetCurrentDevice(DeviceOf(context)) ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  *device = context ? DeviceOf(context) : CurrentDevice();
  return CheckDevice(*device) ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

// torch listens to the driver's log around each call. The mock writes nothing to it.
CUresult cuLogsRegisterCallback(CUlogsCallback, void*, CUlogsCallbackHandle* handle) {
  if (handle) *handle = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle) { return CUDA_SUCCESS; }
