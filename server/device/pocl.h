// PoCL turns each kernel into a library in a cache folder of its own, and loads it from there.
#pragma once

#include "server/base/status.h"

namespace pixmill {

inline constexpr char kPoclPlatform[] = "Portable Computing Language";

// Sets PoCL's variables, and moves its cache if the usual folder will not do. Call it before any
// thread starts.
void PreparePocl();

// UNAVAILABLE, naming the folder and the cause, if PoCL could not build or load a kernel now.
Status CheckPoclCache();

}  // namespace pixmill
