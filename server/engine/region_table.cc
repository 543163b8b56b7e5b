#include "server/engine/region_table.h"

#include "server/engine/fleet.h"
#include "server/engine/secret_name.h"

namespace pixmill {
namespace {

StatusOr<int> DeviceWithUuid(const std::string& uuid, const Fleet& fleet) {
  if (uuid.size() != kUuidBytes) {
    return BadRequest("device_uuid has ", uuid.size(), " bytes, not ", kUuidBytes);
  }
  std::string names;
  for (int i = 0; i < fleet.size(); ++i) {
    const DeviceInfo& info = fleet.info(i);
    absl::StrAppend(&names, i > 0 ? ", " : "", info.name);
    if (info.uuid != uuid) continue;
    if (info.imports_memory) return i;
    return absl::FailedPreconditionError(
        StrCat("the OpenCL driver of ", info.name, " cannot import a client's memory"));
  }
  return absl::FailedPreconditionError(StrCat("the daemon does not run on the GPU with UUID ",
                                              absl::BytesToHexString(uuid), ", but on ", names));
}

StatusOr<std::shared_ptr<Region>> RegionOf(Descriptor memory, int64_t size,
                                           std::optional<int> device, const Fleet& fleet) {
  if (!device) {
    ASSIGN_OR_RETURN(auto mapping, SharedMapping::Adopt(std::move(memory), size));
    return std::make_shared<Region>(std::move(mapping), fleet);
  }
  const std::shared_ptr<DeviceWorker> worker = fleet.worker(*device);
  if (worker == nullptr) return DeviceLost();
  ASSIGN_OR_RETURN(auto block, worker->device->Import(std::move(memory), size));
  return std::make_shared<Region>(std::move(block), size);
}

}  // namespace

Status RegionTable::CheckAllowed(const Caller& caller) const {
  if (!allowed_) {
    return absl::FailedPreconditionError(
        "shared memory is off; start the daemon with --allow-shared-memory");
  }
  if (caller.local) return OkStatus();
  return absl::FailedPreconditionError(
      "--allow-shared-memory is only for clients on a Unix socket or loopback");
}

Status RegionTable::CheckSize(int64_t size) const {
  if (size <= limits_.max_region_bytes) return OkStatus();
  return OverLimit("size ", size, " is over max-region-bytes (", limits_.max_region_bytes, ")");
}

Status RegionTable::CheckUnclaimed(const Entry& entry) const {
  if (entry.key.empty()) return OkStatus();
  for (const auto& [name, other] : entries_) {
    if (other.owner != entry.owner && !other.key.empty() &&
        (other.key == entry.key || other.object == entry.object)) {
      return UnknownRegion(StrCat("key ", Quote(entry.key), " is another token's"));
    }
  }
  return OkStatus();
}

Status RegionTable::Add(const std::string& name, Entry entry) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(CheckUnclaimed(entry));
  int64_t bytes = entry.bytes;
  for (const auto& [other_name, other] : entries_) bytes += other.bytes;
  if (std::ssize(entries_) >= limits_.max_regions || bytes > limits_.max_region_bytes) {
    return absl::ResourceExhaustedError(StrCat("one more region would pass max-regions (",
                                               limits_.max_regions, ") or max-region-bytes (",
                                               limits_.max_region_bytes, "); unregister some"));
  }
  entries_[name] = std::move(entry);
  return OkStatus();
}

StatusOr<std::string> RegionTable::Register(const Caller& caller,
                                            const v1::RegisterRegionRequest& request,
                                            const Fleet& fleet) {
  RETURN_IF_ERROR(CheckAllowed(caller));
  RETURN_IF_ERROR(CheckSize(request.size()));
  const std::string key = StrCat(request.key().starts_with('/') ? "" : "/", request.key());
  {
    // First, since an error from opening it would tell its size.
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(CheckUnclaimed({caller.owner, key}));
  }
  ASSIGN_OR_RETURN(std::string name, SecretName());
  ASSIGN_OR_RETURN(auto mapping,
                   SharedMapping::Open(request.key(), request.offset(), request.size()));
  RETURN_IF_ERROR(Add(name, {caller.owner, key, mapping->object(), request.size()}));
  auto region = std::make_shared<Region>(std::move(mapping), fleet);
  const std::lock_guard lock(mutex_);
  entries_[name].region = std::move(region);
  return name;
}

StatusOr<std::string> RegionTable::Reserve(const Caller& caller,
                                           const v1::ReserveRegionRequest& request,
                                           const Fleet& fleet) {
  RETURN_IF_ERROR(CheckAllowed(caller));
  RETURN_IF_ERROR(CheckSize(request.size()));
  Reservation reservation{Clock::now()};
  if (!request.device_uuid().empty()) {
    ASSIGN_OR_RETURN(reservation.device, DeviceWithUuid(request.device_uuid(), fleet));
  }
  if (const int64_t least = reservation.device ? kTensorSlack : 1; request.size() < least) {
    return BadRequest("size must be at least ", least, ", not ", request.size());
  }
  ASSIGN_OR_RETURN(std::string name, SecretName());
  RETURN_IF_ERROR(
      Add(name, {.owner = caller.owner, .bytes = request.size(), .reservation = reservation}));
  return name;
}

Status RegionTable::Attach(const std::string& name, Descriptor memory, std::shared_ptr<void> tether,
                           const Fleet& fleet) {
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end() || !found->second.reservation) {
    return UnknownRegion(StrCat("region ", Quote(name), " is not reserved, or no longer"));
  }
  // Nothing ends an entry that has neither a reservation nor a region.
  Entry& entry = found->second;
  const std::optional<int> device = std::exchange(entry.reservation, std::nullopt)->device;
  lock.unlock();
  StatusOr<std::shared_ptr<Region>> region =
      RegionOf(std::move(memory), entry.bytes, device, fleet);
  lock.lock();
  if (!region.ok()) {
    entries_.erase(found);
    return region.status();
  }
  entry.region = *std::move(region);
  entry.tether = std::move(tether);
  return OkStatus();
}

StatusOr<RegionTable::Entry*> RegionTable::Find(const Caller& caller, const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.owner != caller.owner ||
      found->second.region == nullptr) {
    return UnknownRegion(
        StrCat("region ", Quote(name), " is unknown: unregistered, or unused for idle-seconds"));
  }
  return &found->second;
}

Status RegionTable::Unregister(const Caller& caller, const std::string& name) {
  RETURN_IF_ERROR(CheckAllowed(caller));
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(Entry* const entry, Find(caller, name));
  // The entry stays until then, so that a second call for it waits too.
  entry->closing = true;
  const std::shared_ptr<Region> region = entry->region;
  lock.unlock();
  region->AwaitUnused();
  const std::lock_guard erasing(mutex_);
  entries_.erase(name);
  return OkStatus();
}

StatusOr<Span> RegionTable::Lend(const Caller& caller, const v1::SharedSpan& span) {
  RETURN_IF_ERROR(CheckAllowed(caller));
  std::shared_ptr<Region> lent;
  {
    const std::lock_guard lock(mutex_);
    ASSIGN_OR_RETURN(const Entry* const entry, Find(caller, span.region()));
    if (entry->closing) return UnknownRegion("the region is being unregistered");
    lent = Region::Use(entry->region);
  }
  const int64_t size = lent->usable_size();
  if (span.offset() < 0 || span.size() < 0 || span.offset() > size ||
      span.size() > size - span.offset()) {
    return BadRequest("offset ", span.offset(), " and size ", span.size(),
                      " reach outside the region's ", size, " bytes",
                      lent->mapping() == nullptr ? "; on a GPU, its last 32 cannot be used" : "");
  }
  return Span{std::move(lent), span.offset(), span.size()};
}

void RegionTable::EndIf(const std::function<bool(const std::string&, const Entry&)>& matches) {
  std::vector<std::shared_ptr<Region>> ended;  // Unpinning is slow, so it waits for the lock to go.
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& named) {
    const auto& [name, entry] = named;
    if ((entry.region == nullptr && !entry.reservation) || !matches(name, entry)) return false;
    ended.push_back(entry.region);
    return true;
  });
}

void RegionTable::Expire(Time time) {
  EndIf([time](const std::string&, const Entry& entry) {
    return entry.region != nullptr && entry.region->UnusedSince(time);
  });
}

void RegionTable::ExpireReservations(Time time) {
  EndIf([time](const std::string&, const Entry& entry) {
    return entry.reservation && entry.reservation->made < time;
  });
}

void RegionTable::End(const std::string& name) {
  EndIf([&](const std::string& other, const Entry&) { return other == name; });
}

void RegionTable::EndIfOwner(const std::function<bool(const std::string&)>& matches) {
  EndIf([&](const std::string&, const Entry& entry) { return matches(entry.owner); });
}

void RegionTable::FollowDevices(const Fleet& fleet) {
  std::vector<std::weak_ptr<Region>> all;
  EndIf([&](const std::string&, const Entry& entry) {
    all.push_back(entry.region);
    const DeviceBlock* block = entry.region != nullptr ? entry.region->device_memory() : nullptr;
    return block != nullptr && block->memory()->lost();
  });
  for (const std::weak_ptr<Region>& weak : all) {
    if (const std::shared_ptr<Region> region = weak.lock()) region->PinOnDevices(fleet);
  }
}

bool RegionTable::Contains(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.region != nullptr;
}

int64_t RegionTable::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(entries_);
}

int64_t RegionTable::bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [name, entry] : entries_) bytes += entry.bytes;
  return bytes;
}

}  // namespace pixmill
