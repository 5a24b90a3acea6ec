#include "core/devices.h"

#include <cstdio>

#include "core/attributes.h"
#include "runtime/entry.h"

using namespace mock;

cudaError_t cudaRuntimeGetVersion(int* version) { return Give(version, CUDART_VERSION); }

cudaError_t cudaDriverGetVersion(int* version) { return Give(version, CUDART_VERSION); }

cudaError_t cudaGetDeviceCount(int* count) {
  RETURN_IF_ERROR(Give(count, DeviceCount()));
  return Remember(CheckDevice(0));
}

cudaError_t cudaGetDevice(int* device) {
  RETURN_IF_ERROR(CheckDevice(CurrentDevice()));
  return Give(device, CurrentDevice());
}

cudaError_t cudaSetDevice(int device) { return Remember(SetCurrentDevice(device)); }

cudaError_t cudaDeviceSynchronize() {
  RETURN_IF_ERROR(UseCurrentDevice());
  return Remember(TakeDeviceError());
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  RETURN_IF_ERROR(CheckDevice(device));
  return Give(properties, PropertiesOf(GpuAt(device)));
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  RETURN_IF_ERROR(CheckDevice(device));
  std::optional<int> known = AttributeOf(GpuAt(device), attribute);
  return known ? Give(value, *known) : Remember(cudaErrorNotSupported);
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  RETURN_IF_ERROR(CheckDevice(device));
  if (!text || length <= 0) return Remember(cudaErrorInvalidValue);
  snprintf(text, length, "%s", GpuAt(device).PciBusId().c_str());
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  RETURN_IF_ERROR(CheckDevice(device));
  RETURN_IF_ERROR(CheckDevice(peer));
  return Give(can, device != peer);
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  RETURN_IF_ERROR(CheckDevice(peer));
  if (peer == CurrentDevice()) return Remember(cudaErrorInvalidDevice);
  const bool was_enabled = GpuAt(CurrentDevice()).peers.fetch_or(1ull << peer) >> peer & 1;
  return Remember(was_enabled ? cudaErrorPeerAccessAlreadyEnabled : cudaSuccess);
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  RETURN_IF_ERROR(CheckDevice(peer));
  const bool was_enabled = GpuAt(CurrentDevice()).peers.fetch_and(~(1ull << peer)) >> peer & 1;
  return Remember(was_enabled ? cudaSuccess : cudaErrorPeerAccessNotEnabled);
}

// Hints, which cannot change a result.
cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSuccess; }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
extern "C" cudaError_t cudaProfilerStart() { return cudaSuccess; }
extern "C" cudaError_t cudaProfilerStop() { return cudaSuccess; }
