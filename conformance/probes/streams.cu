// What orders one stream's work after another's, and what the host waits for.
#include <atomic>
#include <chrono>
#include <thread>

#include "probe.cuh"

using namespace std::chrono_literals;

__global__ void store(int* out, int value) { *out = value; }
__global__ void await(volatile int* flag, int* out) {
  while (!*flag) continue;
  *out = 1;
}
__global__ void raise_flag(volatile int* flag) { *flag = 1; }

// Holds a stream up in a callback until it is opened, or for a second.
class Gate {
 public:
  explicit Gate(cudaStream_t stream) { MUST(cudaLaunchHostFunc(stream, wait, this)); }
  ~Gate() {
    is_open_ = true;
    cudaDeviceSynchronize();
  }
  bool was_waited_for() const { return has_ended_; }

 private:
  static void wait(void* self) {
    Gate& gate = *static_cast<Gate*>(self);
    for (int turn = 0; turn < 1000 && !gate.is_open_; ++turn) std::this_thread::sleep_for(1ms);
    gate.has_ended_ = true;
  }

  std::atomic<bool> is_open_{false}, has_ended_{false};
};

// CUDA loads a kernel at its first use, and may wait for the whole device to do so.
template <class... Kernels>
void load(Kernels*... kernels) {
  cudaFuncAttributes attributes;
  (cudaFuncGetAttributes(&attributes, kernels), ...);
}

PROBE(a_held_stream) {
  load(store);
  cudaStream_t held = new_stream(), follower = new_stream(), other = new_stream();
  cudaEvent_t event = new_event();
  int* out = zeros(2);
  float milliseconds;
  const Gate gate(held);
  store<<<1, 1, 0, held>>>(out, 1);
  MUST(cudaEventRecord(event, held));
  MUST(cudaStreamWaitEvent(follower, event));
  store<<<1, 1, 0, follower>>>(out + 1, 1);
  SEE(cudaStreamQuery(held));
  SEE(cudaEventQuery(event));
  SEE(cudaStreamQuery(follower));
  SEE(cudaStreamQuery(other));
  SEE(cudaEventElapsedTime(&milliseconds, event, event));
  see("the last error after a query", (cudaStreamQuery(held), cudaGetLastError()));
  SEE(gate.was_waited_for());
}

template <class Call>
void see_wait(const std::string& label, cudaStream_t held, Call call) {
  const Gate gate(held);
  MUST(call());
  see(label + " waits", gate.was_waited_for());
}
#define WAITS(held, call) see_wait(#held ": " #call, held, [&] { return call; })

PROBE(default_streams) {
  load(store);
  cudaStream_t blocking = new_stream(cudaStreamDefault), nonblocking = new_stream();
  int* out = zeros();
  const auto work_on = [&](cudaStream_t stream) {
    store<<<1, 1, 0, stream>>>(out, 1);
    return cudaStreamSynchronize(stream);
  };
  WAITS(blocking, work_on(cudaStreamLegacy));
  WAITS(blocking, cudaStreamSynchronize(cudaStreamLegacy));
  WAITS(nonblocking, work_on(cudaStreamLegacy));
  WAITS(cudaStreamLegacy, work_on(blocking));
  WAITS(cudaStreamLegacy, cudaStreamSynchronize(blocking));
  WAITS(cudaStreamLegacy, work_on(nonblocking));
  WAITS(cudaStreamLegacy, work_on(cudaStreamPerThread));
  WAITS(cudaStreamPerThread, work_on(cudaStreamLegacy));
  WAITS(cudaStreamPerThread, work_on(blocking));
}

PROBE(copies_that_wait) {
  cudaStream_t stream = new_stream(), legacy = cudaStreamLegacy;
  int *a = zeros(), *b = zeros(), *locked = pinned(), plain = 0;
  WAITS(legacy, cudaMemcpy(a, &plain, 4, cudaMemcpyDefault));
  WAITS(legacy, cudaMemcpy(a, locked, 4, cudaMemcpyDefault));
  WAITS(legacy, cudaMemcpy(&plain, a, 4, cudaMemcpyDefault));
  WAITS(legacy, cudaMemcpy(a, b, 4, cudaMemcpyDefault));
  WAITS(legacy, cudaMemset(a, 0, 4));
  WAITS(legacy, cudaMemset(locked, 0, 4));
  WAITS(stream, cudaMemcpyAsync(a, &plain, 4, cudaMemcpyDefault, stream));
  WAITS(stream, cudaMemcpyAsync(&plain, a, 4, cudaMemcpyDefault, stream));
  WAITS(stream, cudaMemcpyAsync(locked, a, 4, cudaMemcpyDefault, stream));
  WAITS(stream, cudaMemcpy(&plain, a, 4, cudaMemcpyDefault));
}

PROBE(other_calls_that_wait) {
  cudaStream_t stream = new_stream(), spare = new_stream();
  int *device = zeros(), *locked = pinned(), *made;
  WAITS(stream, cudaMalloc(&made, 4));
  WAITS(stream, cudaFree(device));
  WAITS(stream, cudaFree(nullptr));
  WAITS(stream, cudaMallocHost(&made, 4));
  WAITS(stream, cudaFreeHost(locked));
  WAITS(spare, cudaStreamDestroy(spare));
}

PROBE(callbacks) {
  struct Seen {
    std::thread::id thread;
    cudaError_t status, allocation;
  } seen;
  cudaStream_t stream = new_stream();
  const auto callback = [](cudaStream_t, cudaError_t status, void* to) {
    void* made;
    *static_cast<Seen*>(to) = {std::this_thread::get_id(), status, cudaMalloc(&made, 4)};
  };
  SEE(cudaStreamAddCallback(stream, callback, &seen, 1));
  SEE(cudaStreamAddCallback(stream, callback, &seen, 0));
  SEE(cudaStreamSynchronize(stream));
  SEE(seen.thread == std::this_thread::get_id());
  SEE(seen.status);
  SEE(seen.allocation);
}

PROBE(a_kernel_waits_for_the_host) {
  cudaStream_t stream = new_stream();
  int *flag = pinned(), *out = zeros();
  await<<<1, 1, 0, stream>>>(flag, out);
  SEE(cudaStreamQuery(stream));
  *static_cast<volatile int*>(flag) = 1;
  SEE(fetch(out));
}

PROBE(a_kernel_waits_for_another_stream) {
  load(await, raise_flag);
  cudaStream_t first = new_stream(), second = new_stream();
  int *flag = zeros(), *out = zeros();
  await<<<1, 1, 0, first>>>(flag, out);
  raise_flag<<<1, 1, 0, second>>>(flag);
  SEE(fetch(out));
}
