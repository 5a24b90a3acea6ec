// Copies and fills as operations, for streams and for graphs.
#pragma once

#include "core/queue/operation.h"

namespace mock {

cudaMemcpy3DParms CopyOfRows(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                             size_t width, size_t height, cudaMemcpyKind kind);
// `with_host` is the direction that has the host on the other side.
cudaError_t FindInSymbol(const void* symbol, size_t offset, cudaMemcpyKind kind,
                         cudaMemcpyKind with_host, char** address);

// These check the memory now, and again in each run. An empty one has nothing to run.
cudaError_t CopyOperation(const Label* label, const cudaMemcpy3DParms& copy, bool is_for_graph,
                          Operation* operation);
// The width is in bytes.
cudaError_t FillOperation(const Label* label, cudaPitchedPtr to, cudaExtent extent, unsigned value,
                          unsigned element_bytes, Operation* operation);

}  // namespace mock
