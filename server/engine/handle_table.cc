#include "server/engine/handle_table.h"

#include "server/engine/secret_name.h"

namespace pixmill {

StatusOr<std::string> HandleTable::Add(const std::string& owner, const TensorDesc& desc,
                                       std::shared_ptr<DeviceBlock> block) {
  ASSIGN_OR_RETURN(std::string handle, SecretName());
  const Tensor on_device{.desc = desc, .held = std::move(block)};
  auto tensor = std::make_shared<HeldTensor>(on_device);
  const std::lock_guard lock(mutex_);
  if (std::ssize(entries_) >= max_handles_) {
    return absl::ResourceExhaustedError(
        StrCat("one more handle would pass max-handles (", max_handles_, "); release some"));
  }
  entries_[handle] = {owner, std::move(tensor), Clock::now()};
  return handle;
}

StatusOr<std::shared_ptr<HeldTensor>> HandleTable::Find(const std::string& owner,
                                                        const std::string& handle) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(handle);
  if (found == entries_.end() || found->second.owner != owner || found->second.tensor->lost()) {
    return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownHandle,
                     StrCat("handle ", Quote(handle),
                            " is unknown: released, unused for idle-seconds, or on a lost device"));
  }
  found->second.last_use = Clock::now();
  return found->second.tensor;
}

void HandleTable::Release(const std::string& owner, const std::string& handle) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(handle);
  if (found != entries_.end() && found->second.owner == owner) entries_.erase(found);
}

void HandleTable::Expire(Time time) {
  const Time now = Clock::now();
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    Entry& entry = next->second;
    if (entry.tensor.use_count() > 1) entry.last_use = now;
    next = entry.last_use < time || entry.tensor->lost() ? entries_.erase(next) : std::next(next);
  }
}

void HandleTable::EndIfOwner(const std::function<bool(const std::string&)>& matches) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return matches(entry.second.owner); });
}

int64_t HandleTable::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(entries_);
}

}  // namespace pixmill
