#include "server/engine/handle_table.h"

#include <random>

#include "server/plan/derived.h"

namespace pixmill {

std::string HandleTable::Add(const TensorDesc& desc, std::shared_ptr<DeviceBlock> block) {
  thread_local std::random_device random("/dev/urandom");
  std::string handle;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&handle, absl::Hex(random(), absl::kZeroPad8));
  const std::lock_guard lock(mutex_);
  Tensor& tensor = tensors_[handle];
  tensor.desc = desc;
  tensor.held = std::move(block);
  tensor.derived = std::make_shared<DerivedTensors>();
  return handle;
}

StatusOr<Tensor> HandleTable::Find(const std::string& handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = tensors_.find(handle);
  if (found != tensors_.end()) return found->second;
  return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownHandle,
                   StrCat("handle ", Quote(handle), " is unknown or has been released"));
}

void HandleTable::Release(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  tensors_.erase(handle);
}

int64_t HandleTable::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(tensors_);
}

}  // namespace pixmill
