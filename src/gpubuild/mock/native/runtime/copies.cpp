#include <algorithm>
#include <cstring>

#include "core/attributes.h"
#include "core/devices.h"
#include "core/memory.h"
#include "core/modules.h"
#include "core/streams.h"
#include "core/support.h"
#include "core/trace.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

// Rows of bytes, in slices.
struct Layout {
  // From the first byte to past the last. It saturates, so that a huge size stays out of bounds.
  size_t Span(cudaExtent extent) const {
    size_t rows, slices, total;
    const bool overflows = __builtin_mul_overflow(extent.height - 1, pitch, &rows) ||
                           __builtin_mul_overflow(extent.depth - 1, slice_pitch, &slices) ||
                           __builtin_add_overflow(rows, slices, &total) ||
                           __builtin_add_overflow(total, extent.width, &total);
    return overflows ? SIZE_MAX : total;
  }

  size_t OffsetOf(size_t row, size_t slice) const { return row * pitch + slice * slice_pitch; }

  bool operator==(const Layout&) const = default;

  char* start;
  size_t pitch;
  size_t slice_pitch;
};

Layout RowsAt(const void* start, size_t pitch) {
  return {static_cast<char*>(const_cast<void*>(start)), pitch, 0};
}

Layout BoxAt(cudaPitchedPtr whole, cudaPos corner) {
  Layout layout{static_cast<char*>(whole.ptr), whole.pitch, whole.pitch * whole.ysize};
  layout.start += corner.x + layout.OffsetOf(corner.y, corner.z);
  return layout;
}

bool IsEmpty(cudaExtent extent) { return !extent.width || !extent.height || !extent.depth; }

// The rows of each box ascend, so one pass over both finds any byte that they share.
bool Overlap(const Layout& one, const Layout& other, cudaExtent extent) {
  const auto start_of = [&](const Layout& box, size_t row) {
    return AddressOf(box.start) + box.OffsetOf(row % extent.height, row / extent.height);
  };
  const size_t rows = extent.height * extent.depth;
  for (size_t i = 0, j = 0; i < rows && j < rows;) {
    const uint64_t first = start_of(one, i), second = start_of(other, j);
    if (std::max(first, second) - std::min(first, second) < extent.width) return true;
    ++(first < second ? i : j);
  }
  return false;
}

cudaError_t CheckSymbolDirection(cudaMemcpyKind kind, cudaMemcpyKind with_host) {
  if (kind == with_host || kind == cudaMemcpyDeviceToDevice || kind == cudaMemcpyDefault) {
    return cudaSuccess;
  }
  return BadCall(cudaErrorInvalidMemcpyDirection,
                 Format("cudaMemcpyKind %d takes a symbol for host memory", kind));
}

cudaError_t ResolveBox(const Layout& layout, cudaExtent extent, Side side, Access access,
                       const char* user, char** host) {
  const bool one_row = extent.height == 1 && extent.depth == 1;
  if (extent.width > layout.pitch) {
    return BadCall(
        cudaErrorInvalidPitchValue,
        Format("%s has rows of %zu bytes, but a pitch of %zu", user, extent.width, layout.pitch));
  }
  if (extent.depth > 1 && extent.height > layout.slice_pitch / layout.pitch) {
    return BadCall(cudaErrorInvalidValue,
                   Format("%s has %zu rows in a slice, but a ysize of %zu", user, extent.height,
                          layout.slice_pitch / layout.pitch));
  }
  // What lies between the rows is kept, so it has to be known, as if it were read.
  return Resolve(layout.start, layout.Span(extent), side, one_row ? access : Access::kRead, user,
                 host);
}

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

cudaError_t CopyBox(const Layout& to, const Layout& from, cudaExtent extent, cudaMemcpyKind kind,
                    cudaStream_t stream) {
  RETURN_IF_ERROR(CheckStream(stream));
  RETURN_IF_ERROR(TakeDeviceError());
  if (static_cast<unsigned>(kind) > cudaMemcpyDefault) {
    return BadCall(cudaErrorInvalidMemcpyDirection, Format("%d is no cudaMemcpyKind", kind));
  }
  if (IsEmpty(extent)) return cudaSuccess;
  if (extent.height * extent.depth > 1 && std::max(to.pitch, from.pitch) > kMaxPitch) {
    return BadCall(cudaErrorInvalidPitchValue,
                   Format("a cudaMemcpy has a pitch of %zu, but the maximum is %zu",
                          std::max(to.pitch, from.pitch), kMaxPitch));
  }
  char* source;
  char* destination;
  RETURN_IF_ERROR(ResolveBox(from, extent, SourceOf(kind), Access::kRead,
                             "the source of a cudaMemcpy", &source));
  RETURN_IF_ERROR(ResolveBox(to, extent, DestinationOf(kind), Access::kWrite,
                             "the destination of a cudaMemcpy", &destination));
  // CUDA returns no error for this. A copy onto itself has the same result in any order.
  if (to != from && Overlap(to, from, extent)) {
    Report({Kind::kBadCall, "the source and the destination of a cudaMemcpy overlap"});
  }
  for (size_t slice = 0; slice < extent.depth; ++slice) {
    for (size_t row = 0; row < extent.height; ++row) {
      const size_t read_at = from.OffsetOf(row, slice), write_at = to.OffsetOf(row, slice);
      memmove(destination + write_at, source + read_at, extent.width);
      NoteCopy(to.start + write_at, from.start + read_at, extent.width);
    }
  }
  TraceCopy(to.start, from.start, extent.width * extent.height * extent.depth, stream);
  return cudaSuccess;
}

template <typename Parameters>
cudaError_t CopyVolume(const Parameters* copy, cudaMemcpyKind kind, cudaStream_t stream) {
  if (!copy) return Remember(cudaErrorInvalidValue);
  if (copy->srcArray || copy->dstArray) return Remember(Unsupported("CUDA arrays"));
  return CopyBox(BoxAt(copy->dstPtr, copy->dstPos), BoxAt(copy->srcPtr, copy->srcPos), copy->extent,
                 kind, stream);
}

cudaError_t FillBox(const Layout& to, int value, cudaExtent extent, cudaStream_t stream) {
  RETURN_IF_ERROR(CheckStream(stream));
  RETURN_IF_ERROR(CheckCanWork());
  if (IsEmpty(extent)) return cudaSuccess;
  char* destination;
  RETURN_IF_ERROR(
      ResolveBox(to, extent, Side::kDevice, Access::kWrite, "cudaMemset", &destination));
  for (size_t slice = 0; slice < extent.depth; ++slice) {
    for (size_t row = 0; row < extent.height; ++row) {
      memset(destination + to.OffsetOf(row, slice), value, extent.width);
      NoteWrite(to.start + to.OffsetOf(row, slice), extent.width);
    }
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream) {
  return CopyVolume(copy, copy ? copy->kind : cudaMemcpyDefault, stream);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* copy) { return cudaMemcpy3DAsync(copy, nullptr); }

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* copy, cudaStream_t stream) {
  return CopyVolume(copy, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* copy) {
  return cudaMemcpy3DPeerAsync(copy, nullptr);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return CopyBox(RowsAt(to, to_pitch), RowsAt(from, from_pitch), {width, height, 1}, kind, stream);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  RETURN_IF_ERROR(CheckDevice(to_device));
  RETURN_IF_ERROR(CheckDevice(from_device));
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device,
                           size_t bytes) {
  return cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, nullptr);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent,
                              cudaStream_t stream) {
  return FillBox(BoxAt(to, {}), value, extent, stream);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return cudaMemset3DAsync(to, value, extent, nullptr);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  // The pitch of a single row does not matter.
  return FillBox(RowsAt(to, height == 1 ? width : pitch), value, {width, height, 1}, stream);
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
  RETURN_IF_ERROR(CheckSymbolDirection(kind, cudaMemcpyHostToDevice));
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
  RETURN_IF_ERROR(CheckSymbolDirection(kind, cudaMemcpyDeviceToHost));
  return cudaMemcpyAsync(to, static_cast<char*>(variable) + offset, bytes, kind, stream);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind, nullptr);
}
