// Clients' regions by name: made once, and then lent to requests.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/base/descriptor.h"
#include "server/base/limits.h"
#include "server/engine/region.h"
#include "server/engine/request.h"

namespace pixmill {

// Names are unguessable, and another owner's is as good as unknown. Thread-safe.
class RegionTable {
 public:
  // `limits` must outlive the table.
  RegionTable(bool allowed, const Limits& limits) : allowed_(allowed), limits_(limits) {}

  bool allowed() const { return allowed_; }

  // Blocks while the devices pin it. Gives the region's name.
  StatusOr<std::string> Register(const Caller& caller, const v1::RegisterRegionRequest& request,
                                 const Fleet& fleet);
  // Gives the name of a region that counts against the limits, and waits for Attach().
  StatusOr<std::string> Reserve(const Caller& caller, const v1::ReserveRegionRequest& request,
                                const Fleet& fleet);
  // Gives a reserved region its memory, or ends it. Knowing the name is the proof of having
  // reserved it. `tether` is let go when the region ends. Blocks.
  Status Attach(const std::string& name, Descriptor memory, std::shared_ptr<void> tether,
                const Fleet& fleet);
  // Blocks until no request uses the region.
  Status Unregister(const Caller& caller, const std::string& name);
  StatusOr<Span> Lend(const Caller& caller, const v1::SharedSpan& span);

  // Ends the regions that have not been in use since `time`.
  void Expire(Time time);
  // Ends those that were reserved before `time` and still have no memory.
  void ExpireReservations(Time time);
  // For the rest, requests that are using the regions run to their end.
  void End(const std::string& name);
  void EndIfOwner(const std::function<bool(const std::string&)>& matches);
  // Ends those on a lost device, and pins the others on one that has been rebuilt. Blocks.
  void FollowDevices(const Fleet& fleet);

  // Asking does not count as a use.
  bool Contains(const std::string& name) const;
  int64_t size() const;
  int64_t bytes() const;

 private:
  struct Reservation {
    Time made;
    // Its index in the fleet, unless the memory is the host's.
    std::optional<int> device;
  };
  struct Entry {
    std::string owner;
    // These two are only for a region that was registered by its key.
    std::string key;
    SharedMapping::ObjectId object;
    int64_t bytes = 0;
    // Until Attach().
    std::optional<Reservation> reservation;
    // Null until it has been pinned or imported.
    std::shared_ptr<Region> region;
    std::shared_ptr<void> tether;
    bool closing = false;
  };

  Status CheckAllowed(const Caller& caller) const;
  Status CheckSize(int64_t size) const;
  Status CheckUnclaimed(const Entry& entry) const;
  Status Add(const std::string& name, Entry entry);
  StatusOr<Entry*> Find(const Caller& caller, const std::string& name);
  void EndIf(const std::function<bool(const std::string& name, const Entry&)>& matches);

  const bool allowed_;
  const Limits& limits_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace pixmill
