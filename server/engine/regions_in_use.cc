#include "server/engine/regions_in_use.h"

#include <algorithm>

#include "server/device/memory.h"

namespace pixmill {

StatusOr<Span> RegionsInUse::Borrow(RegionTable& table, const Caller& caller,
                                    const v1::SharedSpan& span) {
  ASSIGN_OR_RETURN(Span lent, table.Lend(caller, span));
  if (std::ranges::count(regions_, lent.region) > 0) return lent;
  const DeviceBlock* earlier = device_memory();
  if (lent.on_device() && earlier != nullptr &&
      earlier->memory() != lent.region->device_memory()->memory()) {
    RETURN_IF_ERROR(Check());
    RETURN_IF_ERROR(lent.region->Check());
    return BadRequest("its region is on another GPU than an earlier span's");
  }
  regions_.push_back(lent.region);
  return lent;
}

const DeviceBlock* RegionsInUse::device_memory() const {
  for (const auto& region : regions_) {
    if (region->device_memory() != nullptr) return region->device_memory();
  }
  return nullptr;
}

bool RegionsInUse::Contain(const HostBytes& bytes) const {
  return std::ranges::any_of(regions_, [&](const std::shared_ptr<Region>& region) {
    const auto address = [](const uint8_t* data) { return reinterpret_cast<uintptr_t>(data); };
    const SharedMapping* mapping = region->mapping();
    return mapping != nullptr && address(bytes.data()) - address(mapping->data()) <=
                                     static_cast<uintptr_t>(mapping->size());
  });
}

Status RegionsInUse::Check() const {
  for (const auto& region : regions_) RETURN_IF_ERROR(region->Check());
  return OkStatus();
}

void RegionsInUse::Abandon() const {
  for (const auto& region : regions_) region->Abandon();
}

}  // namespace pixmill
