#include "pixmill/client/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "pixmill/client/internal/session.h"

namespace pixmill::client {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kInputAlignment = 256;
constexpr size_t kMaxBytes = size_t{1} << 46;

// Not to be guessed, since whoever knows a key can ask the daemon to open it.
std::string NewKey() {
  std::random_device random;
  std::string key = absl::StrCat("/pixmill-", getpid(), "-");
  for (int i = 0; i < 4; ++i) absl::StrAppend(&key, absl::Hex(random(), absl::kZeroPad8));
  return key;
}

absl::StatusOr<char*> CreateAndMap(const std::string& key, size_t bytes, mode_t mode) {
  const int fd = shm_open(key.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  int error = fd < 0 || fchmod(fd, mode) != 0 ? errno : 0;
  // A full /dev/shm is an error now, rather than a SIGBUS later.
  if (error == 0) error = posix_fallocate(fd, 0, static_cast<off_t>(bytes));
  void* data = MAP_FAILED;
  if (error == 0) data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (error == 0 && data == MAP_FAILED) error = errno;
  if (fd >= 0) close(fd);
  if (error == 0) return static_cast<char*>(data);
  if (fd >= 0) shm_unlink(key.c_str());
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot make ", bytes, " bytes in /dev/shm: ", std::generic_category().message(error)));
}

}  // namespace

SharedBytes SharedBytes::Part(size_t offset, size_t size) const {
  offset = std::min(offset, this->size());
  v1::SharedSpan part = span_;
  part.set_offset(span_.offset() + static_cast<int64_t>(offset));
  part.set_size(static_cast<int64_t>(std::min(size, this->size() - offset)));
  return {data_ + offset, std::move(part)};
}

absl::StatusOr<v1::Tensor> SharedBytes::AsTensor(v1::Tensor::DataType dtype,
                                                 const std::vector<int64_t>& shape) const {
  v1::Tensor tensor;
  tensor.set_dtype(dtype);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  const auto bytes = DenseBytes(tensor);
  if (!bytes.ok()) return bytes.status();
  if (*bytes > size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the tensor takes ", *bytes, " bytes, but there are ", size()));
  }
  *tensor.mutable_shared() = Part(0, *bytes).span();
  return tensor;
}

absl::StatusOr<std::span<char>> SharedBytes::BytesOf(const v1::Tensor& tensor) const {
  // The region's id is no guide: the daemon may know it by a newer one.
  const v1::SharedSpan& span = tensor.shared();
  if (!tensor.has_shared() || span.size() < 0 || span.offset() < span_.offset() ||
      span.offset() - span_.offset() > span_.size() - span.size()) {
    return absl::InvalidArgumentError("the tensor does not lie in these shared bytes");
  }
  return std::span(data_ + (span.offset() - span_.offset()), static_cast<size_t>(span.size()));
}

struct SharedMemory::Mapping {
  ~Mapping() {
    session->regions().Remove(bytes.span().region());
    region->Unregister(session->replicas(), internal::Clock::now() + internal::kCleanUpTimeout);
    shm_unlink(region->key().c_str());
    munmap(bytes.data(), bytes.size());
  }

  std::shared_ptr<internal::Session> session;
  std::shared_ptr<internal::Region> region;
  SharedBytes bytes;
};

absl::StatusOr<SharedMemory> SharedMemory::Create(const TensorClient& client, size_t bytes,
                                                  mode_t mode) {
  if (bytes == 0 || bytes > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat("shared memory cannot have ", bytes, " bytes"));
  }
  const std::string key = NewKey();
  const auto data = CreateAndMap(key, bytes, mode);
  if (!data.ok()) return data.status();
  const auto mapping = std::make_shared<Mapping>();
  v1::SharedSpan span;
  span.set_size(static_cast<int64_t>(bytes));
  mapping->session = client.session();
  mapping->region = std::make_shared<internal::Region>(key, span.size());
  mapping->bytes = {*data, span};

  const auto id = client.session()->Register(mapping->region);
  if (!id.ok()) return id.status();
  span.set_region(*id);
  mapping->bytes = {*data, span};
  return SharedMemory(mapping);
}

const SharedBytes& SharedMemory::bytes() const { return mapping_->bytes; }

size_t SharedMemory::Aligned(size_t bytes) {
  return (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

absl::Status Slot::Attach(v1::RunRequest& request) const {
  std::vector<std::pair<v1::Tensor*, size_t>> offsets;
  size_t end = 0;
  for (auto& [name, tensor] : *request.mutable_inputs()) {
    if (tensor.data().empty()) continue;
    const size_t offset = (end + kInputAlignment - 1) / kInputAlignment * kInputAlignment;
    offsets.emplace_back(&tensor, offset);
    end = offset + tensor.data().size();
  }
  if (end > input.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the inputs take ", end, " bytes, but a slot has ", input.size()));
  }
  for (const auto& [tensor, offset] : offsets) {
    const SharedBytes part = input.Part(offset, tensor->data().size());
    std::copy(tensor->data().begin(), tensor->data().end(), part.data());
    *tensor->mutable_shared() = part.span();
  }
  if (output.size() == 0) return absl::OkStatus();
  if (request.outputs().empty()) request.add_outputs();
  for (v1::Output& wanted : *request.mutable_outputs()) {
    if (wanted.keep() || wanted.has_shared()) continue;
    *wanted.mutable_shared() = output.span();
    break;
  }
  return absl::OkStatus();
}

struct SharedRing::State {
  explicit State(SharedMemory memory) : memory(std::move(memory)) {}

  const SharedMemory memory;
  std::vector<Slot> slots;
  std::mutex mutex;
  std::condition_variable freed;
  std::deque<const Slot*> free;
};

absl::StatusOr<SharedRing> SharedRing::Create(const TensorClient& client,
                                              const RingOptions& options) {
  if (options.slots < 1 ||
      std::max(options.input_bytes, options.output_bytes) > kMaxBytes / options.slots) {
    return absl::InvalidArgumentError("a ring needs at least one slot, of a size that can exist");
  }
  const size_t output_at = SharedMemory::Aligned(options.input_bytes);
  const size_t stride = output_at + SharedMemory::Aligned(options.output_bytes);
  auto memory = SharedMemory::Create(client, stride * options.slots, options.mode);
  if (!memory.ok()) return memory.status();
  auto state = std::make_shared<State>(*std::move(memory));
  for (int i = 0; i < options.slots; ++i) {
    const SharedBytes room = state->memory.bytes().Part(i * stride, stride);
    state->slots.push_back(
        {room.Part(0, options.input_bytes), room.Part(output_at, options.output_bytes)});
  }
  for (const Slot& slot : state->slots) state->free.push_back(&slot);
  return SharedRing(std::move(state));
}

std::shared_ptr<const Slot> SharedRing::Acquire() const { return Take(true); }

std::shared_ptr<const Slot> SharedRing::TryAcquire() const { return Take(false); }

std::shared_ptr<const Slot> SharedRing::Take(bool wait) const {
  std::unique_lock lock(state_->mutex);
  if (wait) state_->freed.wait(lock, [this] { return !state_->free.empty(); });
  if (state_->free.empty()) return nullptr;
  const Slot* slot = state_->free.front();
  state_->free.pop_front();
  lock.unlock();
  return {slot, [state = state_](const Slot* used) {
            const std::lock_guard free_lock(state->mutex);
            state->free.push_back(used);
            state->freed.notify_one();
          }};
}

}  // namespace pixmill::client
