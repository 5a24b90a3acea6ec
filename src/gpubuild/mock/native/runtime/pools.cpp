// Stream-ordered allocation.
#include <map>
#include <utility>

#include "core/devices.h"
#include "core/graphs/graph_memory.h"
#include "core/streams.h"
#include "core/support.h"
#include "runtime/allocation.h"
#include "runtime/entry.h"

using namespace mock;

namespace {

struct PoolEntry {
  std::shared_ptr<Pool> pool;
  bool is_default;
  uint64_t most_bytes;  // 0 for no limit.
  // These only steer the reuse of freed memory, which the mock never reuses.
  std::map<cudaMemPoolAttr, uint64_t> policies = {
      {cudaMemPoolReuseFollowEventDependencies, 1},
      {cudaMemPoolReuseAllowOpportunistic, 1},
      {cudaMemPoolReuseAllowInternalDependencies, 1},
      {cudaMemPoolAttrReleaseThreshold, 0},
  };
};

struct Pools {
  cudaMemPool_t Add(int device, bool is_default, uint64_t most_bytes) {
    const auto handle = reinterpret_cast<cudaMemPool_t>(last_handle += 0x100);
    entries.emplace(handle,
                    PoolEntry{std::shared_ptr<Pool>(new Pool{device}), is_default, most_bytes});
    return handle;
  }

  cudaMemPool_t DefaultOf(int device) {
    cudaMemPool_t& handle = defaults[device];
    return handle ? handle : handle = Add(device, true, 0);
  }

  cudaMemPool_t CurrentOf(int device) {
    return entries.count(chosen[device]) ? chosen[device] : DefaultOf(device);
  }

  Mutex mutex;
  uint64_t last_handle = 0x2000'0000;
  std::map<cudaMemPool_t, PoolEntry> entries;
  std::map<int, cudaMemPool_t> defaults;
  std::map<int, cudaMemPool_t> chosen;
};

template <typename Use>
cudaError_t WithPools(int device, const Use& use) {
  RETURN_IF_ERROR(CheckDevice(device));
  auto& pools = Immortal<Pools>();
  Lock lock(pools.mutex);
  return Remember(use(pools));
}

template <typename Use>
cudaError_t WithPool(cudaMemPool_t handle, const Use& use) {
  return WithPools(CurrentDevice(), [&](Pools& pools) -> cudaError_t {
    const auto found = pools.entries.find(handle);
    if (found != pools.entries.end()) return use(found->second);
    return Fail(cudaErrorInvalidValue,
                {Kind::kBadCall,
                 Format("memory pool %p was destroyed or never made", static_cast<void*>(handle))});
  });
}

cudaError_t AllocateFrom(cudaMemPool_t handle, void** pointer, size_t bytes, cudaStream_t stream,
                         const void* caller) {
  RETURN_IF_ERROR(WithPool(handle, [&](PoolEntry& entry) {
    if (entry.most_bytes && bytes > entry.most_bytes - entry.pool->used_bytes) {
      return cudaErrorMemoryAllocation;
    }
    return AllocateInto(pointer, MemoryKind::kDevice, bytes, caller, entry.pool);
  }));
  const cudaError_t error = SubmitAllocation(stream, LabelOfCall("cudaMallocAsync"), *pointer);
  if (error) Release(std::exchange(*pointer, nullptr), {MemoryKind::kDevice});
  return Remember(error);
}

cudaError_t CheckIsDevice(const cudaMemLocation& location) {
  if (location.type == cudaMemLocationTypeDevice) return CheckDevice(location.id);
  return Unsupported("memory pools on the host");
}

bool IsPeak(cudaMemPoolAttr attribute) {
  return attribute == cudaMemPoolAttrUsedMemHigh || attribute == cudaMemPoolAttrReservedMemHigh;
}

cudaError_t UnknownPoolAttribute(cudaMemPoolAttr attribute) {
  return Unsupported(Format("the mock has no memory pool attribute %d", attribute));
}

}  // namespace

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  Stream owner;
  cudaMemPool_t pool;
  RETURN_IF_ERROR(FindStream(stream, &owner));
  RETURN_IF_ERROR(cudaDeviceGetMemPool(&pool, owner.device));
  return AllocateFrom(pool, pointer, bytes, stream, __builtin_return_address(0));
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  RETURN_IF_ERROR(CheckStream(stream));
  return AllocateFrom(pool, pointer, bytes, stream, __builtin_return_address(0));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return WithPools(device, [&](Pools& pools) { return Give(pool, pools.DefaultOf(device)); });
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return WithPools(device, [&](Pools& pools) { return Give(pool, pools.CurrentOf(device)); });
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool) {
  return WithPool(pool, [&](PoolEntry& entry) {
    if (entry.pool->device != device) return cudaErrorInvalidValue;
    Immortal<Pools>().chosen[device] = pool;
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  if (!properties || !properties->allocType) return Remember(cudaErrorInvalidValue);
  if (properties->allocType != cudaMemAllocationTypePinned) {
    return Remember(Unsupported("pools of managed memory"));
  }
  RETURN_IF_ERROR(CheckIsDevice(properties->location));
  const int device = properties->location.id;
  return WithPools(device, [&](Pools& pools) {
    return Give(pool, pools.Add(device, false, properties->maxSize));
  });
}

// Its allocations stay valid until they are freed.
cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  return WithPool(pool, [&](PoolEntry& entry) {
    if (entry.is_default) return cudaErrorInvalidValue;
    Immortal<Pools>().entries.erase(pool);
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
  return WithPool(pool, [](PoolEntry&) { return cudaSuccess; });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return WithPool(pool, [&](PoolEntry& entry) {
    if (!value) return cudaErrorInvalidValue;
    if (attribute == cudaMemPoolAttrReleaseThreshold) {
      entry.policies[attribute] = *static_cast<uint64_t*>(value);
    } else if (entry.policies.count(attribute)) {
      entry.policies[attribute] = *static_cast<int*>(value);
    } else if (IsPeak(attribute) && *static_cast<uint64_t*>(value) == 0) {
      entry.pool->most_used_bytes = entry.pool->used_bytes.load();
    } else {
      return cudaErrorInvalidValue;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return WithPool(pool, [&](PoolEntry& entry) {
    auto* bytes = static_cast<uint64_t*>(value);
    if (attribute == cudaMemPoolAttrReleaseThreshold) return Give(bytes, entry.policies[attribute]);
    if (entry.policies.count(attribute))
      return Give(static_cast<int*>(value), entry.policies[attribute]);
    if (IsPeak(attribute)) return Give(bytes, entry.pool->most_used_bytes.load());
    if (attribute == cudaMemPoolAttrUsedMemCurrent ||
        attribute == cudaMemPoolAttrReservedMemCurrent) {
      return Give(bytes, entry.pool->used_bytes.load());
    }
    return UnknownPoolAttribute(attribute);
  });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t pool, const cudaMemAccessDesc* grants,
                                 size_t count) {
  return WithPool(pool, [&](PoolEntry& entry) {
    if (count && !grants) return cudaErrorInvalidValue;
    for (size_t i = 0; i < count; ++i) {
      RETURN_IF_ERROR(CheckIsDevice(grants[i].location));
      const uint64_t device = uint64_t{1} << grants[i].location.id;
      if (grants[i].flags == cudaMemAccessFlagsProtRead)
        return Unsupported("read-only memory pools");
      grants[i].flags ? entry.pool->peers |= device : entry.pool->peers &= ~device;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t pool,
                                 cudaMemLocation* location) {
  return WithPool(pool, [&](PoolEntry& entry) {
    if (!location) return cudaErrorInvalidValue;
    RETURN_IF_ERROR(CheckIsDevice(*location));
    const bool granted =
        location->id == entry.pool->device || entry.pool->peers >> location->id & 1;
    return Give(flags, granted ? cudaMemAccessFlagsProtReadWrite : cudaMemAccessFlagsProtNone);
  });
}
