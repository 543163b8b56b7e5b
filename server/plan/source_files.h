// An Encode that keeps metadata reads the file that its image was decoded from, as further inputs.
#pragma once

#include "server/plan/graph.h"

namespace pixmill {

inline constexpr size_t kSourceFileInput = 1;
// The same file again, unless an RGB profile has been applied and no longer describes the image.
inline constexpr size_t kRgbProfileInput = 2;
// And again, unless a grey one has.
inline constexpr size_t kGreyProfileInput = 3;

// Whether to_srgb leaves out the files that have an RGB profile.
inline bool KeepsRgbProfile(const v1::Decode& decode) {
  return decode.keep_gamut() && decode.color() != v1::ConvertColor::GRAY;
}

// Gives those inputs to the steps that need them. An image that comes from no file gets none.
Status AddSourceFiles(Graph& graph);
// Whether it has given any.
bool ReadsSourceFiles(const Graph& graph);

}  // namespace pixmill
