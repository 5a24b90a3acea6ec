// Objects of the program that live for as long as it, a graph or a launch refers to them.
#include "core/graphs/graph.h"
#include "core/queue/handles.h"
#include "core/queue/host_functions.h"
#include "core/queue/lock.h"
#include "core/queue/tasks.h"
#include "runtime/entry.h"

using namespace mock;

struct mock::UserObject {
  UserObject(cudaUserObject_t handle, Operation destructor)
      : handle(handle), destructor(std::move(destructor)) {}
  UserObject(const UserObject&) = delete;
  ~UserObject();

  const cudaUserObject_t handle;
  Operation destructor;
  size_t references = 0;  // The program's own, which `self` stands for.
  std::shared_ptr<UserObject> self;
};

namespace {

using UserObjects = Handles<cudaUserObject_t, std::weak_ptr<UserObject>>;

template <typename Use>
cudaError_t WithUserObject(cudaUserObject_t handle, unsigned count, const Use& use) {
  if (count == 0 || count > INT32_MAX) return Remember(cudaErrorInvalidValue);
  QueueLock lock;
  std::weak_ptr<UserObject> found;
  RETURN_IF_ERROR(
      Immortal<UserObjects>().Find(handle, &found, "user object", cudaErrorInvalidValue));
  const auto object = found.lock();
  if (!object) return Remember(cudaErrorInvalidValue);
  const cudaError_t result = use(object);
  object->self = object->references ? object : nullptr;
  return Remember(result);
}

cudaError_t Take(size_t* references, unsigned count) {
  if (count > *references) return cudaErrorInvalidValue;
  *references -= count;
  return cudaSuccess;
}

}  // namespace

UserObject::~UserObject() {
  QueueLock lock;
  Immortal<UserObjects>().erase(handle);
  Point start;
  const auto task = Enqueue(std::make_shared<Actor>("a thread of CUDA's"), start,
                            std::make_shared<Operation>(std::move(destructor)));
  OnceUnlocked([task] { Drive(task); });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* handle, void* pointer, cudaHostFn_t destroy,
                                 unsigned references, unsigned flags) {
  if (!handle || !destroy || !references || flags != cudaUserObjectNoDestructorSync) {
    return Remember(cudaErrorInvalidValue);
  }
  const auto call = [=](cudaError_t) { destroy(pointer); };
  QueueLock lock;
  const auto object = std::make_shared<UserObject>(*handle = NewHandle<cudaUserObject_t>(),
                                                   HostOperation(LabelOfCall(__func__), call));
  Immortal<UserObjects>()[*handle] = object;
  return cudaUserObjectRetain(*handle, references);
}

cudaError_t cudaUserObjectRetain(cudaUserObject_t handle, unsigned count) {
  return WithUserObject(handle, count, [&](const auto& object) {
    object->references += count;
    return cudaSuccess;
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t handle, unsigned count) {
  return WithUserObject(handle, count,
                        [&](const auto& object) { return Take(&object->references, count); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph_handle, cudaUserObject_t handle,
                                      unsigned count, unsigned flags) {
  RETURN_IF_ERROR(CheckFlags(__func__, flags, cudaGraphUserObjectMove));
  return WithUserObject(handle, count, [&](const auto& object) {
    std::shared_ptr<Graph> graph;
    RETURN_IF_ERROR(FindGraph(graph_handle, &graph));
    if (flags) RETURN_IF_ERROR(Take(&object->references, count));
    graph->user_objects[object] += count;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphReleaseUserObject(cudaGraph_t graph_handle, cudaUserObject_t handle,
                                       unsigned count) {
  return WithUserObject(handle, count, [&](const auto& object) {
    std::shared_ptr<Graph> graph;
    RETURN_IF_ERROR(FindGraph(graph_handle, &graph));
    const cudaError_t result = Take(&graph->user_objects[object], count);
    if (!graph->user_objects[object]) graph->user_objects.erase(object);
    return result;
  });
}
