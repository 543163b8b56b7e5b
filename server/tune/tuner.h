// pixmilld --tune.
#pragma once

#include "server/device/device.h"
#include "server/plan/operator.h"
#include "server/tune/probes.h"

namespace pixmill {

// Tries every combination of the knobs that each probe judges, discards those that fail to build or
// give a wrong result, and gives the fastest of the rest. It logs each trial. Fails if a probe has
// no right variant. Nothing else may be using the device.
StatusOr<Tuning> Tune(Device& device, const TuningTable& table, const Operators& operators,
                      const std::vector<Probe>& probes);

}  // namespace pixmill
