#include "server/engine/region_table.h"

#include "server/engine/fleet.h"
#include "server/engine/secret_name.h"

namespace pixmill {
namespace {

Status UnknownRegion(const std::string& message) {
  return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownRegion, message);
}

}  // namespace

Region::Region(std::unique_ptr<SharedMapping> mapping, const Fleet& fleet)
    : mapping_(std::move(mapping)) {
  for (const std::shared_ptr<Station>& station : fleet.Healthy()) {
    // Without the pin its bytes go through the device's own pinned memory, which is only slower.
    auto pinned = station->device->Pin(mapping_->pages(), mapping_);
    station->scheduler->Suspect(pinned.status());
    if (pinned.ok()) pins_[&station->device->memory()] = *std::move(pinned);
  }
}

bool Region::IsPinnedOn(const DeviceMemory& memory) const { return pins_.contains(&memory); }

void Region::Abandon() {
  mapping_->Sever();
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  unused_.notify_all();
}

bool Span::Overlaps(const Span& other) const {
  const auto start = [](const Span& span) {
    const SharedMapping& mapping = span.region->mapping();
    return mapping.offset() + (span.bytes.data() - mapping.data());
  };
  return region->mapping().object() == other.region->mapping().object() &&
         std::max(start(*this), start(other)) <
             std::min(start(*this) + bytes.size(), start(other) + other.bytes.size());
}

Status RegionTable::CheckAllowed(const Caller& caller) const {
  if (!allowed_) {
    return absl::FailedPreconditionError(
        "shared memory is off; start the daemon with --allow-shared-memory");
  }
  if (caller.local) return OkStatus();
  return absl::FailedPreconditionError(
      "--allow-shared-memory is only for clients on a Unix socket or loopback");
}

Status RegionTable::CheckUnclaimed(const Entry& entry) const {
  for (const auto& [name, other] : entries_) {
    if (other.owner != entry.owner && (other.key == entry.key || other.object == entry.object)) {
      return UnknownRegion(StrCat("key ", Quote(entry.key), " is another token's"));
    }
  }
  return OkStatus();
}

Status RegionTable::Reserve(const std::string& name, Entry entry) {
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
  if (request.size() > limits_.max_region_bytes) {
    return OverLimit("size ", request.size(), " is over max-region-bytes (",
                     limits_.max_region_bytes, ")");
  }
  const std::string key = StrCat(request.key().starts_with('/') ? "" : "/", request.key());
  {
    // First, since an error from opening it would tell its size.
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(CheckUnclaimed({caller.owner, key}));
  }
  ASSIGN_OR_RETURN(std::string name, SecretName());
  ASSIGN_OR_RETURN(auto mapping,
                   SharedMapping::Open(request.key(), request.offset(), request.size()));
  RETURN_IF_ERROR(Reserve(name, {caller.owner, key, mapping->object(), request.size()}));
  auto region = std::make_shared<Region>(std::move(mapping), fleet);
  const std::lock_guard lock(mutex_);
  entries_[name].region = std::move(region);
  return name;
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
  {
    std::unique_lock use_lock(region->mutex_);
    region->unused_.wait(use_lock, [&] { return region->users_ == 0 || region->abandoned_; });
  }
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
    {
      const std::lock_guard use_lock(entry->region->mutex_);
      ++entry->region->users_;
    }
    lent.reset(entry->region.get(), [kept = entry->region](Region* region) {
      const std::lock_guard use_lock(region->mutex_);
      region->last_use_ = Clock::now();
      if (--region->users_ == 0) region->unused_.notify_all();
    });
  }
  const SharedMapping& mapping = lent->mapping();
  if (span.offset() < 0 || span.size() < 0 || span.offset() > mapping.size() ||
      span.size() > mapping.size() - span.offset()) {
    return BadRequest("offset ", span.offset(), " and size ", span.size(),
                      " reach outside the region's ", mapping.size(), " bytes");
  }
  const std::shared_ptr<uint8_t> data(lent, mapping.data() + span.offset());
  return Span{lent, {data, span.size(), &mapping}};
}

void RegionTable::EndIf(const std::function<bool(const Entry&)>& matches) {
  std::vector<std::shared_ptr<Region>> ended;  // Unpinning is slow, so it waits for the lock to go.
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) {
    if (entry.second.region == nullptr || !matches(entry.second)) return false;
    ended.push_back(entry.second.region);
    return true;
  });
}

void RegionTable::Expire(Time time) {
  EndIf([time](const Entry& entry) {
    Region& region = *entry.region;
    const std::lock_guard use_lock(region.mutex_);
    return (region.users_ == 0 || region.abandoned_) && region.last_use_ < time;
  });
}

void RegionTable::EndIfOwner(const std::function<bool(const std::string&)>& matches) {
  EndIf([&](const Entry& entry) { return matches(entry.owner); });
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
