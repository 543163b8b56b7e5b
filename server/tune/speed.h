// A device's speed, in units of work (server/plan/work.h) a nanosecond.
#pragma once

#include "server/device/device.h"

namespace pixmill {

KernelSpec SpeedKernel();

// The best of many runs that are each shorter than the turn which a busy host or a shared GPU
// gives. `program` is SpeedKernel(). Blocks, for a fifth of a second at most unless the device is
// very busy.
StatusOr<double> MeasureSpeed(Device& device, Program& program);

// The speed to plan by. It moves in steps, so that limits stay the same from start to start: the
// usual speed for this many compute units, or a quarter of that, an eighth, and so on.
double SettledSpeed(double measured, DeviceTraits traits);

}  // namespace pixmill
