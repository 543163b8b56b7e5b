// Decode's like_pillow.
#pragma once

#include "server/codec/codec.h"
#include "server/ops/checks.h"

namespace pixmill {

Status CheckLikePillow(const v1::Decode& decode);

// Changes how an opened file is decoded, if Pillow would give other pixels.
Status OpenLikePillow(const v1::Decode& decode, std::span<const uint8_t> file,
                      const codec::ImageInfo& info, ImageFile& opened);

}  // namespace pixmill
