#include "core/devices.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/settings.h"
#include "core/support.h"

namespace mock {
namespace {

thread_local int current_device = 0;
std::atomic<bool> is_initialized{false};
bool was_forked_after_use = false;

__attribute__((constructor)) void WatchForks() {
  InstalledGpus();  // The child should not be the first to ask.
  pthread_atfork(nullptr, nullptr, [] { was_forked_after_use = is_initialized; });
}

struct Catalogue {
  std::vector<Card> cards = {
#include "cards.inc"
  };
};

struct Installed {
  Installed() {
    for (const std::string& name : GetSettings().profile_names) {
      for (const Card& card : KnownCards()) {
        if (name == card.name) gpus.push_back(new Gpu(card, gpus.size()));
      }
    }
  }

  std::vector<Gpu*> gpus;
};

// An entry of CUDA_VISIBLE_DEVICES is an index or the start of exactly one UUID.
Gpu* GpuNamed(const std::string& entry) {
  const std::vector<Gpu*>& gpus = InstalledGpus();
  if (entry.rfind("GPU-", 0) == 0) {
    auto matches = [&](Gpu* gpu) { return gpu->UuidText().rfind(entry, 0) == 0; };
    if (std::count_if(gpus.begin(), gpus.end(), matches) != 1) return nullptr;
    return *std::find_if(gpus.begin(), gpus.end(), matches);
  }
  char* end = nullptr;
  long index = strtol(entry.c_str(), &end, 10);
  bool valid = end != entry.c_str() && index >= 0 && static_cast<size_t>(index) < gpus.size();
  return valid ? gpus[index] : nullptr;
}

struct Visible {
  // An invalid entry ends the list, and a repeated one empties it.
  Visible() {
    is_initialized = true;
    const char* mask = getenv("CUDA_VISIBLE_DEVICES");
    if (!mask) {
      gpus = InstalledGpus();
      return;
    }
    for (const std::string& entry : Split(mask, ',')) {
      Gpu* gpu = GpuNamed(entry);
      if (!gpu) return;
      if (std::count(gpus.begin(), gpus.end(), gpu)) {
        gpus.clear();
        return;
      }
      gpus.push_back(gpu);
    }
  }

  std::vector<Gpu*> gpus;
};

}  // namespace

std::string Gpu::Name() const { return Format("%s (mock)", card.product_name); }

cudaUUID_t Gpu::Uuid() const {
  cudaUUID_t uuid;
  uuid.bytes[0] = static_cast<char>(0xa0 + slot);
  memcpy(uuid.bytes + 1, "gpubuild's mock", sizeof uuid.bytes - 1);
  return uuid;
}

std::string Gpu::UuidText() const {
  cudaUUID_t uuid = Uuid();
  std::string text = "GPU";
  for (size_t i = 0; i < sizeof uuid.bytes; ++i) {
    bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += Format("%s%02x", starts_group ? "-" : "", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

std::string Gpu::PciBusId() const { return Format("0000:%02X:00.0", PciBus()); }

const std::vector<Card>& KnownCards() { return Immortal<Catalogue>().cards; }

const std::vector<Gpu*>& InstalledGpus() { return Immortal<Installed>().gpus; }

int DeviceCount() { return Immortal<Visible>().gpus.size(); }

cudaError_t CheckDevice(int device) {
  if (DeviceCount() == 0) return cudaErrorNoDevice;
  return device >= 0 && device < DeviceCount() ? cudaSuccess : cudaErrorInvalidDevice;
}

Gpu& GpuAt(int device) { return *Immortal<Visible>().gpus.at(device); }

int CurrentDevice() { return current_device; }

cudaError_t SetCurrentDevice(int device) {
  if (cudaError_t error = CheckDevice(device)) return error;
  current_device = device;
  return UseCurrentDevice();
}

int ExchangeCurrentDevice(int device) { return std::exchange(current_device, device); }

cudaError_t UseCurrentDevice() {
  if (cudaError_t error = CheckDevice(current_device)) return error;
  GpuAt(current_device).has_context = true;
  return cudaSuccess;
}

bool IsInitialized() { return is_initialized; }

bool WasForkedAfterUse() { return was_forked_after_use; }

}  // namespace mock
