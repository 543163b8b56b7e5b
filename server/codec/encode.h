// Pixels to image files, on the host. Every function is thread-safe and blocks.
#pragma once

#include "server/codec/codec.h"

namespace pixmill::codec {

// Whether Encode can take an [H,W,C] image like this; BadRequest() if not.
Status CheckEncodable(Format format, const TensorDesc& image);

// For an image that CheckEncodable() has passed.
Cost EncodeCost(Format format, int quality, const TensorDesc& image);

// `quality` is 1 to 100, for the lossy formats.
StatusOr<std::vector<uint8_t>> Encode(Format format, int quality, const TensorDesc& image,
                                      std::span<const uint8_t> pixels);

}  // namespace pixmill::codec
