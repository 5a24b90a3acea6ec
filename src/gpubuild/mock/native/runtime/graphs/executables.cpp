#include "core/graphs/executable.h"
#include "core/queue/capture.h"
#include "core/queue/lock.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

template <typename Use>
cudaError_t WithExecutable(cudaGraphExec_t handle, const Use& use) {
  QueueLock lock;
  std::shared_ptr<Executable> executable;
  RETURN_IF_ERROR(FindExecutable(handle, &executable));
  return Remember(use(*executable));
}

template <typename Use>
cudaError_t WithSwitchOf(cudaGraphExec_t handle, cudaGraphNode_t original, const Use& use) {
  return WithExecutable(handle, [&](Executable& executable) {
    Node* node;
    RETURN_IF_ERROR(FindCopyOf(original, executable, &node));
    const cudaGraphNodeType type = node->work.type();
    const bool has_switch = type == cudaGraphNodeTypeKernel || type == cudaGraphNodeTypeMemcpy ||
                            type == cudaGraphNodeTypeMemset;
    return has_switch ? use(node->is_enabled) : cudaErrorInvalidValue;
  });
}

}  // namespace

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t handle,
                                 unsigned long long flags) {
  constexpr unsigned long long kKnown = cudaGraphInstantiateFlagAutoFreeOnLaunch |
                                        cudaGraphInstantiateFlagUseNodePriority |
                                        cudaGraphInstantiateFlagDeviceLaunch;
  RETURN_IF_ERROR(CheckCanWork());
  if (!executable || flags & ~kKnown) return Remember(cudaErrorInvalidValue);
  if (flags & cudaGraphInstantiateFlagDeviceLaunch) {
    return Remember(Unsupported("CUDA graphs that are launched from the device"));
  }
  QueueLock lock;
  std::shared_ptr<Graph> graph;
  RETURN_IF_ERROR(FindGraph(handle, &graph));
  return Remember(Instantiate(*graph, flags, executable));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* executable, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* parameters) {
  if (!parameters) return Remember(cudaErrorInvalidValue);
  constexpr unsigned long long kUpload = cudaGraphInstantiateFlagUpload;
  if (parameters->flags & kUpload) RETURN_IF_ERROR(CheckStream(parameters->uploadStream));
  const cudaError_t error = cudaGraphInstantiate(executable, graph, parameters->flags & ~kUpload);
  parameters->errNode_out = nullptr;
  parameters->result_out = error ? cudaGraphInstantiateError : cudaGraphInstantiateSuccess;
  return error;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  QueueLock lock;
  return Remember(DestroyExecutable(executable));
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t handle, unsigned long long* flags) {
  return WithExecutable(handle, [&](Executable& graph) { return Give(flags, graph.flags); });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return WithExecutable(executable, [&](Executable&) { return CheckStream(stream); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  RETURN_IF_ERROR(CheckCanWork());
  CheckDoesNotEscapeCapture(stream, __func__, /*is_kernel=*/false);
  return Remember(LaunchGraph(executable, stream));
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t handle, cudaGraph_t source_handle,
                                cudaGraphExecUpdateResultInfo* outcome) {
  RETURN_IF_ERROR(Give(outcome, cudaGraphExecUpdateResultInfo{cudaGraphExecUpdateError, {}, {}}));
  return WithExecutable(handle, [&](Executable& executable) {
    std::shared_ptr<Graph> source;
    RETURN_IF_ERROR(FindGraph(source_handle, &source));
    *outcome = Update(*executable.graph, *source);
    return outcome->result ? cudaErrorGraphExecUpdateFailure : cudaSuccess;
  });
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t graph, cudaGraphNode_t node, unsigned enabled) {
  return WithSwitchOf(graph, node, [&](bool& is_enabled) { return Give(&is_enabled, enabled); });
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t graph, cudaGraphNode_t node,
                                    unsigned* enabled) {
  return WithSwitchOf(graph, node, [&](bool& is_enabled) { return Give(enabled, is_enabled); });
}
