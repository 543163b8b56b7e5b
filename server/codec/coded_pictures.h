// Finds what an AV1 or HEVC stream holds, without decoding it.
#pragma once

#include "server/codec/formats.h"

namespace pixmill::codec {

// Nothing for a stream with units of a reserved type. The decoder would print a line for each.
std::optional<int64_t> CountAv1Pictures(Bytes stream);

struct HevcPictures {
  int64_t count = 0;
  int64_t parameter_sets = 0;
  // Of the largest that a parameter set allows.
  int64_t pixels = 0;
};

// `configuration` is the body of an hvcC box.
HevcPictures FindHevcPictures(Bytes configuration, Bytes stream);

}  // namespace pixmill::codec
