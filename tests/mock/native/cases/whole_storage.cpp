// Goes from a view to all of its storage, as `tensor.storage()` does. It needs few of torch's headers.
#include <c10/core/TensorImpl.h>

extern "C" void fill(float* out, int count, int value, void* stream);

extern "C" void fill_storage(float* first, const c10::TensorImpl* view, void* stream) {
  fill(first, view->storage().nbytes() / sizeof(float), 1, stream);
}
