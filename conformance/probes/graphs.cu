// The rules of stream capture, and the calls that build, run and update a graph.
#include <thread>

#include "probe.cuh"

__global__ void add(int* out, int value) { *out += value; }
__global__ void multiply(int* out, int value) { *out *= value; }

static void begin(cudaStream_t stream, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  MUST(cudaStreamBeginCapture(stream, mode));
}

static cudaGraph_t end(cudaStream_t stream) {
  cudaGraph_t graph;
  MUST(cudaStreamEndCapture(stream, &graph));
  return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  MUST(cudaGraphInstantiate(&executable, graph));
  return executable;
}

static int status_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status;
  return cudaStreamIsCapturing(stream, &status) ? -1 : status;
}

static std::vector<cudaGraphNode_t> nodes_of(cudaGraph_t graph) {
  size_t count;
  MUST(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count) MUST(cudaGraphGetNodes(graph, nodes.data(), &count));
  return nodes;
}

static void describe(const std::string& name, cudaGraph_t graph) {
  std::vector<int> types;
  for (cudaGraphNode_t node : nodes_of(graph)) {
    cudaGraphNodeType type;
    MUST(cudaGraphNodeGetType(node, &type));
    types.push_back(type);
  }
  size_t edges, roots;
  MUST(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
  MUST(cudaGraphGetRootNodes(graph, nullptr, &roots));
  see(name + " node types", types);
  see(name + " edges and roots", std::vector{edges, roots});
}

template <class Call>
void in_capture(const std::string& label, cudaStream_t stream, cudaStreamCaptureMode mode,
                Call call) {
  begin(stream, mode);
  const cudaError_t result = call();
  const int status = status_of(stream);
  cudaGraph_t graph;
  const cudaError_t ending = cudaStreamEndCapture(stream, &graph);
  cudaGetLastError();
  see(label, std::string(cudaGetErrorName(result)) + ", status " + std::to_string(status) +
                 ", ends with " + cudaGetErrorName(ending));
}
#define DURING(call) in_capture(#call, stream, mode, [&] { return call; })

static cudaError_t launch_on(cudaStream_t stream, int* out) {
  add<<<1, 1, 0, stream>>>(out, 1);
  return cudaGetLastError();
}

template <class Call>
cudaError_t in_another_thread(Call call) {
  cudaError_t result;
  std::thread([&] { result = call(); }).join();
  return result;
}

static void try_calls(cudaStreamCaptureMode mode, unsigned flags) {
  cudaStream_t stream = new_stream(flags), other = new_stream(), fresh;
  cudaEvent_t earlier = new_event(), inner = new_event(), made_event;
  int *out = zeros(), *locked = pinned(), *spare = zeros(), *made, plain = 0;
  size_t available, total;
  MUST(launch_on(other, out));
  MUST(cudaEventRecord(earlier, other));
  MUST(cudaDeviceSynchronize());
  DURING(launch_on(stream, out));
  DURING(launch_on(other, out));
  DURING(launch_on(cudaStreamLegacy, spare));
  DURING(cudaStreamSynchronize(stream));
  DURING(cudaStreamSynchronize(other));
  DURING(cudaStreamSynchronize(cudaStreamLegacy));
  DURING(cudaStreamQuery(stream));
  DURING(cudaStreamQuery(other));
  DURING(cudaDeviceSynchronize());
  DURING(cudaEventQuery(earlier));
  DURING(cudaEventSynchronize(earlier));
  DURING(cudaStreamWaitEvent(stream, earlier));
  DURING((cudaEventRecord(inner, stream), cudaEventQuery(inner)));
  DURING((cudaEventRecord(inner, stream), cudaEventSynchronize(inner)));
  DURING(cudaMalloc(&made, 4));
  DURING(cudaMallocHost(&made, 4));
  DURING(cudaMallocManaged(&made, 4));
  DURING(cudaFree(nullptr));
  DURING(cudaMemGetInfo(&available, &total));
  DURING(cudaStreamCreate(&fresh));
  DURING(cudaEventCreate(&made_event));
  DURING(cudaMemcpy(&plain, spare, 4, cudaMemcpyDefault));
  DURING(cudaMemset(spare, 0, 4));
  DURING(cudaMemcpyAsync(&plain, out, 4, cudaMemcpyDefault, stream));
  DURING(cudaMemcpyAsync(out, &plain, 4, cudaMemcpyDefault, stream));
  DURING(cudaMemcpyAsync(locked, out, 4, cudaMemcpyDefault, stream));
  DURING(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t, void*) {}, nullptr, 0));
  DURING(cudaStreamBeginCapture(stream, mode));
  DURING((add<<<0, 1, 0, stream>>>(out, 1), cudaGetLastError()));
  DURING(in_another_thread([&] { return cudaMalloc(&made, 4); }));
  DURING(in_another_thread([&] { return launch_on(stream, out); }));
  DURING(cudaFree(spare));
}

PROBE(global_capture) { try_calls(cudaStreamCaptureModeGlobal, cudaStreamNonBlocking); }
PROBE(thread_local_capture) { try_calls(cudaStreamCaptureModeThreadLocal, cudaStreamNonBlocking); }
PROBE(relaxed_capture) { try_calls(cudaStreamCaptureModeRelaxed, cudaStreamNonBlocking); }
PROBE(capture_of_a_blocking_stream) { try_calls(cudaStreamCaptureModeGlobal, cudaStreamDefault); }

PROBE(beginning_and_ending) {
  cudaStream_t stream = new_stream();
  int *out = zeros(), *made;
  cudaGraph_t graph;
  SEE(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal));
  SEE(cudaStreamEndCapture(stream, &graph));
  begin(cudaStreamPerThread);
  describe("nothing", end(cudaStreamPerThread));

  begin(stream);
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  SEE(cudaThreadExchangeStreamCaptureMode(&mode));
  SEE(int(mode));
  SEE(cudaMalloc(&made, 4));
  SEE(cudaThreadExchangeStreamCaptureMode(&mode));
  SEE(cudaStreamSynchronize(stream));
  SEE(launch_on(stream, out));
  SEE(cudaStreamEndCapture(stream, &graph));
  SEE(graph == nullptr);
  SEE(status_of(stream));
  SEE(launch_on(stream, out));
  SEE(fetch(out));

  begin(stream);
  SEE(in_another_thread([&] { return cudaStreamEndCapture(stream, &graph); }));
  SEE(status_of(stream));
}

PROBE(across_streams) {
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t fork = new_event(), join = new_event();
  int* out = zeros(2);
  cudaGraph_t graph;
  const auto branch = [&] {
    begin(first);
    add<<<1, 1, 0, first>>>(out + 1, 2);
    MUST(cudaEventRecord(fork, first));
    MUST(cudaStreamWaitEvent(second, fork));
    add<<<1, 1, 0, first>>>(out, 1);
    multiply<<<1, 1, 0, second>>>(out + 1, 3);
  };
  branch();
  SEE(status_of(second));
  MUST(cudaEventRecord(join, second));
  MUST(cudaStreamWaitEvent(first, join));
  graph = end(first);
  SEE(status_of(second));
  describe("joined", graph);
  see("before a replay", fetch(out, 2));
  cudaGraphExec_t executable = instantiate(graph);
  SEE(cudaGraphDestroy(graph));
  for (int replay = 0; replay < 2; ++replay) MUST(cudaGraphLaunch(executable, second));
  see("after two", fetch(out, 2));
  SEE(cudaEventQuery(join));
  SEE(cudaStreamWaitEvent(first, join));

  branch();
  see("unjoined", cudaStreamEndCapture(first, &graph));
  SEE(status_of(first));
  SEE(status_of(second));

  branch();
  see("ended on the other stream", cudaStreamEndCapture(second, &graph));
  see("then on its own", cudaStreamEndCapture(first, &graph));

  begin(first);
  begin(second);
  MUST(cudaEventRecord(join, second));
  see("two captures merged", cudaStreamWaitEvent(first, join));
  SEE(status_of(first));
  SEE(status_of(second));
}

PROBE(kinds_of_node) {
  cudaStream_t stream = new_stream();
  int *out = zeros(2), *locked = pinned(2), *scratch;
  cudaEvent_t event = new_event();
  begin(stream);
  MUST(cudaMallocAsync(&scratch, 4, stream));
  MUST(cudaMemsetAsync(scratch, 0, 4, stream));
  MUST(cudaMemcpyAsync(out, locked, 4, cudaMemcpyDefault, stream));
  add<<<1, 1, 0, stream>>>(scratch, 5);
  MUST(cudaMemcpyAsync(out + 1, scratch, 4, cudaMemcpyDefault, stream));
  MUST(cudaLaunchHostFunc(stream, [](void* count) { ++*static_cast<int*>(count); }, locked + 1));
  MUST(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  MUST(cudaFreeAsync(scratch, stream));
  cudaGraph_t graph = end(stream), clone;
  describe("captured", graph);
  cudaGraphExec_t executable = instantiate(graph), second;
  SEE(cudaGraphInstantiate(&second, graph));
  SEE(cudaGraphClone(&clone, graph));
  for (int value : {7, 8}) {
    locked[0] = value;
    MUST(cudaGraphLaunch(executable, stream));
    SEE(fetch(out, 2));
  }
  SEE(locked[1]);
  SEE(cudaEventQuery(event));
}

PROBE(updates) {
  cudaStream_t stream = new_stream();
  int* out = zeros();
  const auto capture = [&](void (*kernel)(int*, int), int value, int count) {
    begin(stream);
    while (count--) kernel<<<1, 1, 0, stream>>>(out, value);
    return end(stream);
  };
  cudaGraphExec_t executable = instantiate(capture(add, 1, 1));
  const auto update = [&](const std::string& label, cudaGraph_t graph) {
    cudaGraphExecUpdateResultInfo info;
    see(label, cudaGraphExecUpdate(executable, graph, &info));
    see(label + " result", int(info.result));
    MUST(cudaGraphLaunch(executable, stream));
    see(label + " gives", fetch(out));
  };
  update("another argument", capture(add, 10, 1));
  update("another kernel", capture(multiply, 3, 1));
  update("another length", capture(add, 1, 2));
  begin(stream);
  MUST(cudaMemsetAsync(out, 0, 4, stream));
  update("another kind of node", end(stream));
  begin(stream);
  SEE(cudaGraphLaunch(executable, stream));
  cudaGraph_t outer;
  SEE(cudaStreamEndCapture(stream, &outer));
}

PROBE(explicit_calls) {
  int *out = zeros(), value = 2;
  void* arguments[] = {&out, &value};
  cudaKernelNodeParams launch{reinterpret_cast<void*>(add), 1, 1, 0, arguments};
  cudaGraph_t graph, parent, clone;
  cudaGraphNode_t first, second, child, refused;
  SEE(cudaGraphCreate(&graph, 1));
  MUST(cudaGraphCreate(&graph, 0));
  SEE(cudaGraphLaunch(instantiate(graph), nullptr));
  MUST(cudaGraphAddKernelNode(&first, graph, nullptr, 0, &launch));
  value = 5, launch.func = reinterpret_cast<void*>(multiply);
  MUST(cudaGraphAddKernelNode(&second, graph, &first, 1, &launch));
  SEE(cudaGraphAddDependencies(graph, &first, &second, nullptr, 1));
  SEE(cudaGraphAddDependencies(graph, &first, &first, nullptr, 1));
  SEE(cudaGraphRemoveDependencies(graph, &second, &first, nullptr, 1));
  cudaGraphExec_t executable = instantiate(graph), other;
  const auto replay = [&] { return cudaGraphLaunch(executable, nullptr), fetch(out); };
  SEE(replay());
  value = 7;
  SEE(cudaGraphKernelNodeSetParams(second, &launch));
  SEE(replay());
  SEE(cudaGraphExecKernelNodeSetParams(executable, second, &launch));
  SEE(replay());
  SEE(cudaGraphNodeSetEnabled(executable, second, 0));
  SEE(replay());
  cudaMemsetParams fill;
  SEE(cudaGraphMemsetNodeGetParams(first, &fill));
  launch.blockDim = 1025;
  SEE(cudaGraphAddKernelNode(&refused, graph, nullptr, 0, &launch));

  MUST(cudaGraphCreate(&parent, 0));
  SEE(cudaGraphAddEmptyNode(&refused, parent, &first, 1));
  SEE(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0, graph));
  describe("parent", parent);
  SEE(cudaGraphClone(&clone, graph));
  SEE(cudaGraphNodeFindInClone(&refused, child, clone));
  SEE(cudaGraphAddDependencies(graph, &second, &first, nullptr, 1));
  see("a circle", cudaGraphInstantiate(&other, graph));
  SEE(cudaGraphDestroyNode(first));
  describe("without its first", graph);
  SEE(cudaGraphLaunch(nullptr, nullptr));
  SEE(cudaGraphExecDestroy(executable));
}
