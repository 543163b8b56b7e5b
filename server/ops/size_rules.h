// The size that a Resize step's fields give for an image.
#pragma once

#include "server/ops/image.h"
#include "server/plan/tracing.h"

namespace pixmill {

struct ResizedSizes {
  // Of the whole image.
  PictureSize scaled;
  // CONTAIN and COVER centre the scaled image on this. For other fits the two are the same.
  PictureSize output;
};

// `sizes` is the step's second input, or null.
StatusOr<ResizedSizes> ApplySizeRules(const v1::Resize& resize, PictureSize image,
                                      const Tensor* sizes);

}  // namespace pixmill
