// An image file whose header has been read.
#pragma once

#include <functional>

#include "server/plan/builder.h"

namespace pixmill {

// Later steps are planned from `image`, `orientation`, `has_windows` and the way alone, so files
// that agree in those share a plan, and only `record` is run for each.
struct ImageFile {
  // Upright.
  TensorDesc image;
  // EXIF's 1 to 8.
  int orientation = 1;
  // Whether a part of it can be decoded in that part's memory.
  bool has_windows = false;
  // Offer::effort.
  int64_t effort = 0;
  // Records the stages that fill the target. It is given this file.
  std::function<void(PlanBuilder&, const ImageFile&, const DecodeTarget&)> record;
};

}  // namespace pixmill
