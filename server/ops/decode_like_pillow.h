// Decode's like_pillow.
#pragma once

#include "server/codec/codec.h"
#include "server/ops/checks.h"
#include "server/plan/value.h"

namespace pixmill {

Status CheckLikePillow(const v1::Decode& decode);

// Changes how an opened file is decoded, if Pillow would give other pixels.
Status OpenLikePillow(const v1::Decode& decode, std::span<const uint8_t> file,
                      const codec::ImageInfo& info, ImageFile& opened);

// An array in place of a file becomes RGB as Pillow's image of it would.
StatusOr<TensorDesc> InferArrayLikePillow(const TensorDesc& array);
Value ArrayLikePillow(PlanBuilder& builder, Value array);

}  // namespace pixmill
