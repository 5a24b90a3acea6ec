// Lets the mock see which stream torch is working on.
#include <c10/cuda/CUDAStream.h>

#include "control.h"

extern "C" __attribute__((visibility("default"))) void gpubuild_bridge_watch_streams() {
  gpubuild_mock_watch_streams(
      [](int device) { return c10::cuda::getCurrentCUDAStream(device).stream(); });
}
