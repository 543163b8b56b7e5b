#include "server/gateway/reloader.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <utility>

namespace pixmill {

std::unique_ptr<Ticker> ReloadPeriodically(std::string name, std::function<StatusOr<bool>()> load) {
  constexpr std::chrono::seconds kPeriod{5};
  return std::make_unique<Ticker>(
      kPeriod, [name = std::move(name), load = std::move(load), last = OkStatus()]() mutable {
        const StatusOr<bool> changed = load();
        if (changed.value_or(false)) spdlog::info("reloaded the {}", name);
        if (std::exchange(last, changed.status()) != changed.status() && !changed.ok()) {
          spdlog::error("keeping the former {}: {}", name, std::string(changed.status().message()));
        }
      });
}

}  // namespace pixmill
