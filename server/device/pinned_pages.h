// Pins memory that a client may be writing to at any time.
#pragma once

#include <memory>
#include <span>

#include "server/device/opencl.h"

namespace pixmill {

struct PinnedPages {
  std::shared_ptr<void> owner;  // First, so that the pages outlive the buffer.
  cl::CommandQueue queue;
  cl::Buffer buffer;
  void* data = nullptr;

  Status Unmap() const;
};

// `pages` start at the start of a page. OpenCL lets a driver keep a copy of such memory and write
// it back, which would undo the client's writes: one that does gives FAILED_PRECONDITION. Blocks.
StatusOr<PinnedPages> PinPages(const cl::Context& context, const cl::Device& device,
                               std::span<uint8_t> pages, const std::shared_ptr<void>& owner);

}  // namespace pixmill
