// After a capture has failed, some versions of torch go on sending allocations to its pool, and
// then abort the process at the next empty_cache or MemPool. That must not reach later tests.
#include "bridge/memory/failed_captures.h"

#include <c10/cuda/CUDACachingAllocator.h>

#include "bridge/memory/blocks.h"
#include "bridge/memory/overriding.h"

namespace bridge {
namespace {

using Routing = c10::cuda::CUDACachingAllocator::CUDAAllocator;
using StreamFilter = std::function<bool(cudaStream_t)>;

struct Routes {
  std::mutex mutex;
  std::map<std::pair<c10::DeviceIndex, PoolId>, cudaStream_t> begun_on;
};
Routes& routes = *new Routes;

void (*begin_route)(Routing*, c10::DeviceIndex, PoolId, StreamFilter);
void (*end_route)(Routing*, c10::DeviceIndex, PoolId);

void BeginRoute(Routing* self, c10::DeviceIndex device, PoolId pool, StreamFilter filter) {
  begin_route(self, device, pool, std::move(filter));
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream(device);
  std::lock_guard lock(routes.mutex);
  routes.begun_on[{device, pool}] = stream;
}

void EndRoute(Routing* self, c10::DeviceIndex device, PoolId pool) {
  end_route(self, device, pool);
  std::lock_guard lock(routes.mutex);
  routes.begun_on.erase({device, pool});
}

}  // namespace

void WatchCaptures() {
  Routing* const self = c10::cuda::CUDACachingAllocator::get();
  Override(self, &Routing::beginAllocateToPool, BeginRoute, &begin_route);
  Override(self, &Routing::endAllocateToPool, EndRoute, &end_route);
}

}  // namespace bridge

extern "C" __attribute__((visibility("default"))) void gpubuild_bridge_end_failed_captures(
    cudaStream_t stream) {
  using namespace bridge;
  std::lock_guard lock(routes.mutex);
  std::erase_if(routes.begun_on, [&](const auto& route) {
    if (route.second != stream) return false;
    end_route(c10::cuda::CUDACachingAllocator::get(), route.first.first, route.first.second);
    return true;
  });
}
