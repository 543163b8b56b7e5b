#pragma once

#include <cstdint>

namespace pixmill {

// Each is set by the flag of the same name.
struct Limits {
  int64_t max_request_bytes = int64_t{256} << 20;
  int64_t max_response_bytes = int64_t{1} << 30;
  int64_t max_tensor_bytes = int64_t{8} << 30;
  int64_t max_image_pixels = int64_t{1} << 28;
  int64_t max_steps = 256;
  // Per device. 0 means a share of its memory.
  int64_t max_device_bytes = 0;
  int64_t max_held_bytes = 0;
};

}  // namespace pixmill
