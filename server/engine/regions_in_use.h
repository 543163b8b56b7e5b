#pragma once

#include <memory>
#include <vector>

#include "server/engine/region_table.h"

namespace pixmill {

// The regions of one call's spans. The const methods are thread-safe.
class RegionsInUse {
 public:
  StatusOr<Span> Borrow(RegionTable& table, const Caller& caller, const v1::SharedSpan& span);

  bool empty() const { return regions_.empty(); }
  // Of a region on a GPU, where the call must then run; null if all are on the host.
  const DeviceBlock* device_memory() const;
  bool Contain(const HostBytes& bytes) const;

  Status Check() const;
  void Abandon() const;

 private:
  // Each one once.
  std::vector<std::shared_ptr<Region>> regions_;
};

}  // namespace pixmill
