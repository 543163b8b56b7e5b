// Clients' shared memory, mapped and pinned once and then lent to requests.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/base/limits.h"
#include "server/engine/request.h"
#include "server/engine/shared_mapping.h"

namespace pixmill {

class DeviceMemory;
class Fleet;

// Thread-safe.
class Region {
 public:
  Region(std::unique_ptr<SharedMapping> mapping, const Fleet& fleet);

  const SharedMapping& mapping() const { return *mapping_; }
  // Whether that device can transfer the bytes directly.
  bool IsPinnedOn(const DeviceMemory& memory) const;
  // For when a hung device may still write to it.
  void Abandon();

 private:
  friend class RegionTable;

  const std::shared_ptr<SharedMapping> mapping_;
  std::map<const DeviceMemory*, std::shared_ptr<void>> pins_;

  std::mutex mutex_;
  std::condition_variable unused_;
  int users_ = 0;
  bool abandoned_ = false;
  Time last_use_ = Clock::now();
};

// Bytes of a region, which is in use for as long as `region` or `bytes` lives.
struct Span {
  std::shared_ptr<Region> region;
  HostBytes bytes;

  // Also through different regions of one object.
  bool Overlaps(const Span& other) const;
};

// Regions by their unguessable names. Another owner's is as good as unknown. Thread-safe.
class RegionTable {
 public:
  // `limits` must outlive the table.
  RegionTable(bool allowed, const Limits& limits) : allowed_(allowed), limits_(limits) {}

  // Blocks while the devices pin it. Gives the region's name.
  StatusOr<std::string> Register(const Caller& caller, const v1::RegisterRegionRequest& request,
                                 const Fleet& fleet);
  // Blocks until no request uses the region.
  Status Unregister(const Caller& caller, const std::string& name);
  StatusOr<Span> Lend(const Caller& caller, const v1::SharedSpan& span);
  // Ends the regions that have not been in use since `time`.
  void Expire(Time time);
  // Requests that are using those regions run to their end.
  void EndIfOwner(const std::function<bool(const std::string&)>& matches);

  // Asking does not count as a use.
  bool Contains(const std::string& name) const;
  int64_t size() const;
  int64_t bytes() const;

 private:
  struct Entry {
    std::string owner;
    std::string key;
    SharedMapping::ObjectId object;
    int64_t bytes = 0;
    // Null while it is being pinned.
    std::shared_ptr<Region> region;
    bool closing = false;
  };

  Status CheckAllowed(const Caller& caller) const;
  Status CheckUnclaimed(const Entry& entry) const;
  Status Reserve(const std::string& name, Entry entry);
  StatusOr<Entry*> Find(const Caller& caller, const std::string& name);
  void EndIf(const std::function<bool(const Entry&)>& matches);

  const bool allowed_;
  const Limits& limits_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace pixmill
