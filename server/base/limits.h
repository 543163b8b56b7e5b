#pragma once

#include <cstdint>

namespace pixmill {

// Each is set by the flag of the same name.
struct Limits {
  int64_t max_request_bytes = int64_t{256} << 20;
  int64_t max_response_bytes = int64_t{1} << 30;
  int64_t max_tensor_bytes = int64_t{8} << 30;
  int64_t max_image_pixels = int64_t{1} << 28;
  int64_t max_steps = 4096;
  // Per device. 0 means a share of its memory.
  int64_t max_device_bytes = 0;
  int64_t max_held_bytes = 0;
  // In multiply-adds and the like, over all of a request's kernels.
  int64_t max_work = 0;
  // 0 means a share of the host's memory.
  int64_t max_queued_bytes = 0;
  int64_t max_region_bytes = 0;
  int64_t max_regions = 256;
  int64_t max_handles = 1 << 20;
  int64_t max_connections = 1024;
  int64_t max_streams = 1024;
  int64_t idle_seconds = 3600;
};

}  // namespace pixmill
