#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/base/status.h"
#include "server/base/ticker.h"

namespace pixmill {

// Calls `load`, which gives whether a secret's files have changed, every few seconds. It logs each
// change once and each problem once, as those of the `name`.
std::unique_ptr<Ticker> ReloadPeriodically(std::string name, std::function<StatusOr<bool>()> load);

}  // namespace pixmill
