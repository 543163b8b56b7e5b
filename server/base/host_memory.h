#pragma once

#include <cstdint>

namespace pixmill {

// The host's memory, or the limit of this process's control group if that is less.
int64_t UsableMemory();

}  // namespace pixmill
