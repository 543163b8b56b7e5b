#pragma once

#include <map>
#include <mutex>
#include <string>

#include "inference/inference.pb.h"
#include "server/engine/engine.h"

namespace pixmill::triton {

// The engine's regions under the names that clients chose. Each token has names of its own.
// Thread-safe.
class NamedRegions {
 public:
  explicit NamedRegions(Engine& engine) : engine_(engine) {}

  // These two block, as RegionTable's do. An empty name means all of the caller's.
  Status Register(const Caller& caller, const inference::Region& region);
  Status Unregister(const Caller& caller, const std::string& name);
  StatusOr<inference::Regions> List(const Caller& caller, const std::string& name);

  // The engine's name for it.
  StatusOr<std::string> Resolve(const Caller& caller, const std::string& name) const;

 private:
  struct Entry {
    inference::Region description;
    // Empty while it is being registered.
    std::string region;
  };
  // An owner and a name.
  using Key = std::pair<std::string, std::string>;

  // Forgets the regions that have ended, and gives the caller's that match.
  std::map<Key, Entry> Select(const Caller& caller, const std::string& name);

  Engine& engine_;
  mutable std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace pixmill::triton
