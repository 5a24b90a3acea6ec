// A graph that can be launched. All but LaunchGraph need the queue's lock.
#pragma once

#include "core/graphs/graph.h"
#include "core/queue/tasks.h"

namespace mock {

struct Executable {
  // A private copy. Its nodes name the program's in `cloned_from`.
  std::shared_ptr<Graph> graph;
  unsigned long long flags;
  std::vector<std::shared_ptr<Actor>> branches = {};
  Point last_launch = {};
};

cudaError_t Instantiate(Graph& graph, unsigned long long flags, cudaGraphExec_t* handle);
cudaError_t FindExecutable(cudaGraphExec_t handle, std::shared_ptr<Executable>* executable);
cudaError_t DestroyExecutable(cudaGraphExec_t handle);
// The executable's copy of a node of the graph that it was made of.
cudaError_t FindCopyOf(cudaGraphNode_t original, Executable& executable, Node** node);

// Whether a node of an executable may get this work.
cudaGraphExecUpdateResult CheckReplacement(const Work& old, const Work& work);
// Gives `graph` the work of `source`, if the two have the same shape.
cudaGraphExecUpdateResultInfo Update(Graph& graph, Graph& source);

cudaError_t LaunchGraph(cudaGraphExec_t handle, cudaStream_t stream);

}  // namespace mock
