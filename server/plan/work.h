// The units of max-work. One is a tap of a filter, or one operation on one element.
#pragma once

#include <cstdint>

#include "server/plan/plan.h"

namespace pixmill {

// Matrix products run this much faster than taps, on GPUs and CPUs alike.
inline constexpr int64_t kMultiplyAddsPerUnit = 16;

// As measured. Until then, as if each compute unit were an x86 core or an SM of an NVIDIA H100.
double WorkPerNanosecond(const DeviceTraits& traits);
// A launch with too few work-groups to fill the device counts as if it did.
int64_t WorkOfLaunch(const Launch& launch, const DeviceTraits& traits);
// What the device could do while a codec holds a host core.
int64_t WorkOfCodec(int64_t nanoseconds, const DeviceTraits& traits);
// Roughly ten seconds of the device.
int64_t DefaultMaxWork(const DeviceTraits& traits);

}  // namespace pixmill
