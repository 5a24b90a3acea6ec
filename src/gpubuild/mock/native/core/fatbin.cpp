#include "core/fatbin.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace mock {
namespace {

constexpr uint32_t kWrapperMagic = 0x466243b1;
constexpr uint32_t kContainerMagic = 0xba55ed50;
constexpr uint16_t kPtxEntry = 1;

struct FatbinWrapper {
  uint32_t magic;
  uint32_t version;
  const char* container;
};

struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t unused[3];
  uint32_t arch;
};

template <typename T>
T ReadStruct(const void* source) {
  T value;
  memcpy(&value, source, sizeof value);
  return value;
}

}  // namespace

std::string_view FatbinOf(const void* wrapper_address) {
  auto wrapper = ReadStruct<FatbinWrapper>(wrapper_address);
  if (wrapper.magic != kWrapperMagic) return {};
  auto header = ReadStruct<ContainerHeader>(wrapper.container);
  if (header.magic != kContainerMagic) return {};
  return {wrapper.container, header.header_bytes + header.payload_bytes};
}

int PtxArchFor(std::string_view fatbin, int arch) {
  int best = 0;
  size_t offset = ReadStruct<ContainerHeader>(fatbin.data()).header_bytes;
  while (offset + sizeof(EntryHeader) <= fatbin.size()) {
    auto entry = ReadStruct<EntryHeader>(fatbin.data() + offset);
    if (entry.header_bytes < sizeof entry) break;
    const int entry_arch = entry.arch;
    if (entry.kind == kPtxEntry && entry_arch <= arch) best = std::max(best, entry_arch);
    offset += entry.header_bytes + entry.payload_bytes;
  }
  return best;
}

}  // namespace mock
