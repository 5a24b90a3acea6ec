#include <cstring>

#include "core/memory.h"
#include "core/modules.h"
#include "core/streams.h"
#include "core/support.h"
#include "core/trace.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

struct Rows {
  size_t width;
  size_t height;

  size_t Extent(size_t pitch) const { return (height - 1) * pitch + width; }
};

Side SourceOf(cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return Side::kEither;
  return kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice ? Side::kDevice
                                                                            : Side::kHost;
}

Side DestinationOf(cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return Side::kEither;
  return kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice ? Side::kDevice
                                                                            : Side::kHost;
}

cudaError_t CopyRows(void* to, size_t to_pitch, const void* from, size_t from_pitch, Rows rows,
                     cudaMemcpyKind kind, cudaStream_t stream) {
  RETURN_IF_ERROR(CheckStream(stream));
  RETURN_IF_ERROR(TakeDeviceError());
  if (rows.width == 0 || rows.height == 0) return cudaSuccess;
  if (rows.width > to_pitch || rows.width > from_pitch) {
    return Remember(
        Fail(cudaErrorInvalidPitchValue,
             {Kind::kBadCall, "the rows of a cudaMemcpy2D are wider than their pitch"}));
  }
  char* source;
  char* destination;
  RETURN_IF_ERROR(Resolve(from, rows.Extent(from_pitch), SourceOf(kind), Access::kRead,
                          "the source of a cudaMemcpy", &source));
  RETURN_IF_ERROR(Resolve(to, rows.Extent(to_pitch), DestinationOf(kind), Access::kWrite,
                          "the destination of a cudaMemcpy", &destination));
  for (size_t row = 0; row < rows.height; ++row) {
    memmove(destination + row * to_pitch, source + row * from_pitch, rows.width);
    NoteCopy(static_cast<char*>(to) + row * to_pitch,
             static_cast<const char*>(from) + row * from_pitch, rows.width);
  }
  TraceCopy(to, from, rows.width * rows.height, stream);
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return CopyRows(to, to_pitch, from, from_pitch, {width, height}, kind, stream);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return CopyRows(to, to_pitch, from, from_pitch, {width, height}, kind, nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return CopyRows(to, bytes, from, bytes, {bytes, 1}, kind, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t bytes,
                                cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemcpyPeer(void* to, int, const void* from, int, size_t bytes) {
  return cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  RETURN_IF_ERROR(CheckStream(stream));
  if (width == 0 || height == 0) return cudaSuccess;
  char* destination;
  RETURN_IF_ERROR(Resolve(to, Rows{width, height}.Extent(pitch), Side::kDevice, Access::kWrite,
                          "cudaMemset", &destination));
  for (size_t row = 0; row < height; ++row) {
    memset(destination + row * pitch, value, width);
    NoteWrite(static_cast<char*>(to) + row * pitch, width);
  }
  return cudaSuccess;
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, value, width, height, nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, nullptr);
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  std::shared_ptr<Allocation> variable;
  RETURN_IF_ERROR(FindVariable(symbol, &variable));
  return Give(pointer, variable->pointer());
}

cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  std::shared_ptr<Allocation> variable;
  RETURN_IF_ERROR(FindVariable(symbol, &variable));
  return Give(bytes, variable->bytes);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  void* variable;
  RETURN_IF_ERROR(cudaGetSymbolAddress(&variable, symbol));
  return cudaMemcpyAsync(static_cast<char*>(variable) + offset, from, bytes, kind, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind, nullptr);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  void* variable;
  RETURN_IF_ERROR(cudaGetSymbolAddress(&variable, symbol));
  return cudaMemcpyAsync(to, static_cast<char*>(variable) + offset, bytes, kind, stream);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind, nullptr);
}
