// A stand-in for libnvidia-ml and libcuda, with three cards. Variables steer it:
//   STAND_IN_CARDS   "mixed" (big, small, big by bus; CUDA puts both big ones first) or "sliced"
//                    (cards 0 and 2 have two MIG slices each, and card 1 has none)
//   STAND_IN_FAULT   "hang", "crash", "no-memory", "forbidden", or the status that init returns
//   STAND_IN_LOST    the status that card 1 answers with
//   STAND_IN_MODES   a digit for each card: its compute mode
//   STAND_IN_CUINIT  the status that cuInit returns
//   STAND_IN_CUDA    the driver's CUDA version, as in 13000
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kInsufficientSize = 7 };
enum { kCards = 3, kSlice = 0x10 };  // A slice's number is kSlice * (card + 1) + its place.

struct Memory {
  unsigned long long total, free, used;
};
struct Process {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance, compute_instance;
};

static int is(const char* name, const char* value) {
  return getenv(name) && strcmp(getenv(name), value) == 0;
}
static int number(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }
static int small(int card) { return card == 1 && is("STAND_IN_CARDS", "mixed"); }
static const char* name_of(int card) { return small(card) ? "Small" : "Big"; }
static size_t bytes_of(int card) { return (card < kSlice ? 80ULL : 10ULL) << 30; }
static int card_of(void* handle) { return (int)(intptr_t)handle - 1; }

int nvmlInitWithFlags(unsigned flags) {
  puts("a warning on stdout, as NVML gives");
  if (is("STAND_IN_FAULT", "hang")) pause();
  if (is("STAND_IN_FAULT", "crash")) raise(SIGKILL);
  return number("STAND_IN_FAULT");
}
int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = kCards;
  return 0;
}
int nvmlDeviceGetHandleByIndex_v2(unsigned card, void** handle) {
  *handle = (void*)(intptr_t)(card + 1);
  if (card == 1) return number("STAND_IN_LOST");
  return card == 0 && is("STAND_IN_FAULT", "forbidden") ? kNoPermission : 0;
}
int nvmlDeviceGetUUID(void* handle, char* text, unsigned size) {
  const char* kind = card_of(handle) < kSlice ? "GPU" : "MIG";
  snprintf(text, size, "%s-%02x000000-0000-0000-0000-000000000000", kind, card_of(handle));
  return 0;
}
int nvmlDeviceGetName(void* handle, char* text, unsigned size) {
  snprintf(text, size, "%s", name_of(card_of(handle)));
  return 0;
}
int nvmlDeviceGetCudaComputeCapability(void* handle, int* major, int* minor) {
  *major = small(card_of(handle)) ? 7 : 9;
  *minor = small(card_of(handle)) ? 5 : 0;
  return 0;
}
int nvmlDeviceGetMemoryInfo(void* handle, struct Memory* memory) {
  memory->total = bytes_of(card_of(handle));
  memory->used = card_of(handle) == 2 ? 79ULL << 30 : 0;
  memory->free = memory->total - memory->used;
  return is("STAND_IN_FAULT", "no-memory") ? kNotSupported : 0;
}
// Card 2 is nearly filled by whoever asks, and by a process that cannot be seen from here.
int nvmlDeviceGetComputeRunningProcesses_v3(void* handle, unsigned* count, struct Process* list) {
  if (is("STAND_IN_FAULT", "no-memory")) return kNotSupported;
  *count = card_of(handle) == 2 ? 2 : 0;
  if (*count == 0) return 0;
  if (!list) return kInsufficientSize;
  list[0] = (struct Process){getppid(), 70ULL << 30};
  list[1] = (struct Process){1U << 30, ~0ULL};
  return 0;
}
int nvmlDeviceGetComputeMode(void* handle, int* mode) {
  if (!getenv("STAND_IN_MODES")) return kNotSupported;
  *mode = getenv("STAND_IN_MODES")[card_of(handle)] - '0';
  return 0;
}
int nvmlDeviceGetMigMode(void* handle, unsigned* current, unsigned* pending) {
  *current = *pending = 1;
  return is("STAND_IN_CARDS", "sliced") ? 0 : kNotSupported;
}
int nvmlDeviceGetMaxMigDeviceCount(void* handle, unsigned* count) {
  *count = 7;
  return 0;
}
int nvmlDeviceGetMigDeviceHandleByIndex(void* handle, unsigned place, void** slice) {
  *slice = (void*)(intptr_t)(kSlice * (card_of(handle) + 1) + place + 1);
  if (card_of(handle) == 1 || (place != 0 && place != 3)) return kNotFound;
  return is("STAND_IN_FAULT", "forbidden") ? kNoPermission : 0;
}
int nvmlDeviceGetGpuInstanceId(void* handle, unsigned* id) {
  *id = card_of(handle) % kSlice + 1;
  return 0;
}
int nvmlDeviceGetComputeInstanceId(void* handle, unsigned* id) {
  *id = 0;
  return 0;
}

int cuInit(unsigned flags) { return number("STAND_IN_CUINIT"); }
int cuDriverGetVersion(int* version) {
  *version = getenv("STAND_IN_CUDA") ? number("STAND_IN_CUDA") : 13000;
  return 0;
}
int cuDeviceGetCount(int* count) {
  *count = getenv("CUDA_VISIBLE_DEVICES") || is("STAND_IN_CARDS", "sliced") ? 1 : kCards;
  return 0;
}
int cuDeviceGet(int* card, int index) {
  static const int fastest_first[kCards] = {0, 2, 1};
  index += number("CUDA_VISIBLE_DEVICES");
  *card = is("STAND_IN_CARDS", "sliced") ? kSlice : fastest_first[index];
  return 0;
}
int cuDeviceGetName(char* text, int size, int card) {
  snprintf(text, size, "%s", name_of(card));
  return 0;
}
int cuDeviceGetUuid_v2(char* uuid, int card) {
  memset(uuid, 0, 16);
  uuid[0] = (char)card;
  return 0;
}
int cuDeviceGetAttribute(int* value, int attribute, int card) {
  *value = attribute == 75 ? (small(card) ? 7 : 9) : (small(card) ? 5 : 0);
  return 0;
}
int cuDeviceTotalMem_v2(size_t* bytes, int card) {
  *bytes = bytes_of(card);
  return 0;
}
