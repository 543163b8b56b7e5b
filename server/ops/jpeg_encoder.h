// Encode's JPEG encoder on the device. docs/jpeg.md describes it.
#pragma once

#include "server/codec/encode.h"
#include "server/plan/builder.h"

namespace pixmill {

// Offer::effort, for an [H,W,C] image that codec::CheckEncodable() has passed.
int64_t EffortToEncode(const codec::Encoding& encoding, const TensorDesc& image);

// Gives the file that codec::Encode() would make of the dense `pixels`.
StatusOr<View> RecordJpegEncoder(PlanBuilder& builder, const codec::Encoding& encoding,
                                 const TensorDesc& image, const View& pixels);

}  // namespace pixmill
