#include "memory.h"

#include <inttypes.h>
#include <string.h>

namespace ptx {
namespace {

// One access on its way to a host address.
class Resolver {
 public:
  Resolver(const Thread& thread, u32 site, const Site& access, u64 address, Span& cache)
      : thread_(thread),
        grid_(*thread.grid),
        site_(site),
        access_(access),
        address_(address),
        cache_(cache) {}

  u8* resolve() const {
    switch (space()) {
      case Space::kShared:
        return in_regions(grid_.program->shared, grid_.shared, "shared memory");
      case Space::kParam:
        // The address of a device function's parameter is a local one.
        if (u32(address_) >= kLocalBegin) return in_local();
        if (access_.access != Access::kRead) {
          fault(thread_, site_, MOCK_OUT_OF_BOUNDS,
                "%u-byte %s a kernel parameter, which is read-only", access_.bytes, verb());
          return nowhere();
        }
        return in_regions(grid_.program->parameters, grid_.parameters, "parameter memory");
      case Space::kLocal:
        return in_local();
      default:
        return in_global();
    }
  }

 private:
  Space space() const {
    if (access_.space != Space::kGeneric) return access_.space;
    if (in_window(Space::kShared, address_)) return Space::kShared;
    if (in_window(Space::kLocal, address_)) return Space::kLocal;
    return in_window(Space::kParam, address_) ? Space::kParam : Space::kGlobal;
  }

  const char* verb() const {
    if (access_.access == Access::kRead) return "read from";
    return access_.access == Access::kWrite ? "write to" : "atomic operation on";
  }

  MockStatus check(s64 offset, u64 bytes) const {
    if (offset < 0 || u64(offset) + access_.bytes > bytes) return MOCK_OUT_OF_BOUNDS;
    return address_ % access_.bytes ? MOCK_MISALIGNED : MOCK_OK;
  }

  u8* remember(u64 begin, u64 bytes, u64 host_offset) const {
    cache_ = {begin, bytes - access_.bytes + 1, host_offset};
    return reinterpret_cast<u8*>(address_ + host_offset);
  }

  u8* nowhere() const {
    return static_cast<u8*>(memset(thread_.grid->nowhere, 0, sizeof grid_.nowhere));
  }

  MockStatus find_global(MockSpan& span) const {
    const MockLaunch& launch = *grid_.launch;
    return launch.find_span(launch.context, address_, &span)
               ? check(address_ - span.begin, span.end - span.begin)
               : MOCK_OUT_OF_BOUNDS;
  }

  u8* in_global() const {
    MockSpan span{};
    // Going on may have opened another device's memory, where the access can be wrong again.
    for (int attempt = 0; const MockStatus status = find_global(span); ++attempt) {
      if (attempt == 2) return nowhere();
      grid_.stop->address = address_;
      fault(thread_, site_, status, "%u-byte %s %s memory%s", access_.bytes, verb(),
            access_.space == Space::kConst ? "constant" : "global",
            address_ ? "" : " through a null pointer");
    }
    return remember(span.begin, span.end - span.begin, span.host_offset);
  }

  u8* in_regions(List<Region> regions, u8* storage, const char* memory) const {
    const u32 nearest = (u32(address_) + kRegionStride / 2) / kRegionStride - 1;
    if (nearest >= regions.count) {
      fault(thread_, site_, MOCK_OUT_OF_BOUNDS, "%u-byte %s %s, far from any variable",
            access_.bytes, verb(), memory);
      return nowhere();
    }
    const Region& region = regions[nearest];
    const u32 bytes =
        region.bytes == kDynamicBytes ? grid_.launch->dynamic_shared_bytes : region.bytes;
    const s64 offset = s64(u32(address_)) - region_address(nearest);
    if (const MockStatus status = check(offset, bytes)) {
      fault(thread_, site_, status, "%u-byte %s %s, at byte %" PRId64 " of %s (%u bytes)",
            access_.bytes, verb(), memory, offset, region.name, bytes);
      return nowhere();
    }
    const u64 begin = address_ - offset;
    return remember(begin, bytes, reinterpret_cast<u64>(storage + region.offset) - begin);
  }

  // Never cached: the same address is other memory in the next thread.
  u8* in_local() const {
    const s64 offset = s64(u32(address_)) - kLocalBegin;
    if (const MockStatus status = check(offset, thread_.local_used)) {
      fault(thread_, site_, status,
            "%u-byte %s local memory, at byte %" PRId64 " of the thread's %u bytes", access_.bytes,
            verb(), offset, thread_.local_used);
      return nowhere();
    }
    return thread_.local + offset;
  }

  const Thread& thread_;
  const Grid& grid_;
  const u32 site_;
  const Site& access_;
  const u64 address_;
  Span& cache_;
};

}  // namespace

u8* resolve(const Thread& thread, u32 site, const Site& access, u64 address, Span& cache) {
  return Resolver(thread, site, access, address, cache).resolve();
}

u8* resolve(const Thread& thread, u32 site, u64 address) {
  const Grid& grid = *thread.grid;
  return resolve(thread, site, grid.program->sites[site], address, grid.spans[site]);
}

}  // namespace ptx
