#include "server/triton/named_regions.h"

#include <algorithm>

namespace pixmill::triton {
namespace {

constexpr size_t kLongestName = 256;

Status Unknown(const std::string& name) {
  return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownRegion,
                   StrCat("shared memory region ", Quote(name),
                          " is unknown: not registered, or unused for idle-seconds"));
}

}  // namespace

std::map<NamedRegions::Key, NamedRegions::Entry> NamedRegions::Select(const Caller& caller,
                                                                      const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [this](const auto& entry) {
    return !entry.second.region.empty() && !engine_.regions().Contains(entry.second.region);
  });
  std::map<Key, Entry> selected;
  for (const auto& [key, entry] : entries_) {
    if (key.first == caller.owner && (name.empty() || key.second == name) &&
        !entry.region.empty()) {
      selected.emplace(key, entry);
    }
  }
  return selected;
}

Status NamedRegions::Register(const Caller& caller, const inference::Region& region) {
  if (region.name().empty() || region.name().size() > kLongestName) {
    return BadRequest("name must have 1 to ", kLongestName, " bytes");
  }
  Select(caller, region.name());
  const Key key(caller.owner, region.name());
  std::unique_lock lock(mutex_);
  if (!entries_.emplace(key, Entry{region}).second) {
    return absl::AlreadyExistsError(
        StrCat("shared memory region ", Quote(region.name()), " is already registered"));
  }
  lock.unlock();
  v1::RegisterRegionRequest request;
  request.set_key(region.key());
  request.set_offset(static_cast<int64_t>(std::min<uint64_t>(region.offset(), INT64_MAX)));
  request.set_size(static_cast<int64_t>(std::min<uint64_t>(region.byte_size(), INT64_MAX)));
  const StatusOr<std::string> made = engine_.regions().Register(caller, request, engine_.fleet());
  lock.lock();
  if (made.ok()) {
    entries_[key].region = *made;
  } else {
    entries_.erase(key);
  }
  return made.status();
}

Status NamedRegions::Unregister(const Caller& caller, const std::string& name) {
  for (const auto& [key, entry] : Select(caller, name)) {
    const Status status = engine_.regions().Unregister(caller, entry.region);
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  Select(caller, name);
  return OkStatus();
}

StatusOr<inference::Regions> NamedRegions::List(const Caller& caller, const std::string& name) {
  inference::Regions list;
  for (const auto& [key, entry] : Select(caller, name)) {
    (*list.mutable_regions())[key.second] = entry.description;
  }
  if (!name.empty() && list.regions().empty()) return Unknown(name);
  return list;
}

StatusOr<std::string> NamedRegions::Resolve(const Caller& caller, const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find({caller.owner, name});
  if (found == entries_.end() || !engine_.regions().Contains(found->second.region)) {
    return Unknown(name);
  }
  return found->second.region;
}

}  // namespace pixmill::triton
