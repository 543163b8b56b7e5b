// An Encode that keeps metadata reads the file that its image was decoded from, as further inputs.
#pragma once

#include "server/plan/graph.h"

namespace pixmill {

inline constexpr size_t kSourceFileInput = 1;
// The same file again, unless its profile has been applied and no longer describes the image.
inline constexpr size_t kProfileFileInput = 2;

// Gives those inputs to the steps that need them. An image that comes from no file gets none.
Status AddSourceFiles(Graph& graph);
// Whether it has given any.
bool ReadsSourceFiles(const Graph& graph);

}  // namespace pixmill
