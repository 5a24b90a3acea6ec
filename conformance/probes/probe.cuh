// Each .cu file here is a program that prints what CUDA answers, one `label<TAB>answer` a line.
// With no argument it lists its probes. With a name it runs that one, so each has a fresh process.
//
// An answer must be the same in every run, and must say nothing about the machine but the card's
// model: no addresses, times, UUIDs or bus ids.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

struct Probe {
  const char* name;
  const char* tool;
  void (*run)();
};

inline std::vector<Probe> probes;

// Its findings are compared too: those of the mock with those of this tool of compute-sanitizer.
#define SANITIZED_PROBE(name, tool)                                                \
  static void name();                                                              \
  static const bool name##_listed = (probes.push_back({#name, tool, name}), true); \
  static void name()
#define PROBE(name) SANITIZED_PROBE(name, "")

inline void see(const std::string& label, const std::string& answer) {
  printf("%s\t%s\n", label.c_str(), answer.c_str());
  fflush(stdout);
}
inline void see(const std::string& label, long long answer) { see(label, std::to_string(answer)); }
// Takes the error back, so that it does not show in the next answer.
inline void see(const std::string& label, cudaError_t error) {
  see(label, cudaGetErrorName(error));
  cudaGetLastError();
}
template <class T>
void see(const std::string& label, const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : " ") + std::to_string(value);
  see(label, text);
}

#define SEE(expression) see(#expression, expression)

// For the calls that only set a probe up.
#define MUST(call)                    \
  if (cudaError_t failure = (call)) { \
    see(#call, failure);              \
    exit(0);                          \
  }

template <class T = int>
T* zeros(size_t count = 1) {
  T* memory;
  MUST(cudaMalloc(&memory, count * sizeof(T)));
  MUST(cudaMemset(memory, 0, count * sizeof(T)));
  MUST(cudaDeviceSynchronize());
  return memory;
}

template <class T = int>
T* pinned(size_t count = 1) {
  T* memory;
  MUST(cudaMallocHost(&memory, count * sizeof(T)));
  memset(memory, 0, count * sizeof(T));
  return memory;
}

template <class T>
std::vector<T> fetch(const T* memory, size_t count = 1) {
  std::vector<T> values(count);
  MUST(cudaDeviceSynchronize());
  MUST(cudaMemcpy(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  MUST(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event;
  MUST(cudaEventCreateWithFlags(&event, flags));
  return event;
}

int main(int count, char** words) {
  for (const Probe& probe : probes) {
    if (count == 1) {
      printf("%s\t%s\n", probe.name, probe.tool);
    } else if (strcmp(words[1], probe.name) == 0) {
      probe.run();
      see("ran to its end", "yes");
    }
  }
}
