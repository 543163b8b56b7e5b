#include "server/engine/held_tensor.h"

#include "server/engine/fleet.h"
#include "server/plan/derived.h"
#include "server/plan/memory.h"

namespace pixmill {

HeldTensor::HeldTensor(Tensor tensor) : original_(std::move(tensor)) {
  if (original_.held != nullptr) AddCopy(std::move(original_.held));
}

void HeldTensor::AddCopy(std::shared_ptr<DeviceBlock> block) {
  Tensor copy = original_;
  copy.held = std::move(block);
  copy.derived = std::make_shared<DerivedTensors>();
  const std::lock_guard lock(mutex_);
  std::erase_if(copies_, [](const Tensor& old) { return old.held->memory()->lost(); });
  copies_.push_back(std::move(copy));
}

bool HeldTensor::lost() const { return !original_.host && !Anywhere(); }

std::optional<Tensor> HeldTensor::On(const DeviceMemory& memory) const {
  const std::lock_guard lock(mutex_);
  for (const Tensor& copy : copies_) {
    if (copy.held->memory() == &memory) return copy;
  }
  return std::nullopt;
}

std::optional<Tensor> HeldTensor::Anywhere() const {
  const std::lock_guard lock(mutex_);
  for (const Tensor& copy : copies_) {
    if (!copy.held->memory()->lost()) return copy;
  }
  return std::nullopt;
}

StatusOr<Tensor> HeldTensor::BringTo(const DeviceWorker& worker, const Fleet& fleet) {
  DeviceMemory& memory = worker.device->memory();
  if (std::optional<Tensor> copy = On(memory)) return *std::move(copy);

  Tensor on_host = original_;
  if (!on_host.host) {
    const std::optional<Tensor> source = Anywhere();
    const std::shared_ptr<DeviceWorker> holder = source ? fleet.WorkerOf(*source->held) : nullptr;
    if (holder == nullptr) {
      return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownHandle,
                       "the handle's tensor was on a device that is lost");
    }
    ASSIGN_OR_RETURN(on_host.host, worker.device->pinned().Allocate(desc().bytes()));
    RETURN_IF_ERROR(holder->Read(source->held, 0, *on_host.host));
  }

  // Copies must not crowd out what clients ask to hold, and one thread making it is enough.
  const int64_t bytes = PaddedSize(desc().bytes());
  const std::unique_lock lock(bringing_, std::try_to_lock);
  if (!lock || memory.usage().held_bytes + bytes > memory.caps().held_bytes / 2) return on_host;
  if (!On(memory)) {
    StatusOr<std::shared_ptr<DeviceBlock>> block = worker.Allocate(bytes);
    if (!block.ok()) return on_host;
    RETURN_IF_ERROR(worker.Write(*block, 0, *on_host.host));
    AddCopy(*std::move(block));
  }
  return On(memory).value_or(on_host);
}

}  // namespace pixmill
