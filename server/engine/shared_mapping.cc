#include "server/engine/shared_mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <mutex>
#include <system_error>

#include "server/base/checked.h"
#include "server/engine/secret_name.h"

namespace pixmill {
namespace {

// A signal handler belongs to the process and may take no lock, so it looks mappings up here.
struct Slot {
  std::atomic<bool> taken;
  std::atomic<bool> severed;
  std::atomic<uint8_t*> start;  // Null until `size` is set.
  std::atomic<size_t> size;
};
std::array<Slot, SharedMapping::kMostMappings> slots;
struct sigaction earlier_action;

bool MapBlankPages(Slot& slot) {
  slot.severed = true;
  return mmap(slot.start, slot.size, PROT_READ | PROT_WRITE,
              MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (Slot& slot : slots) {
    const uint8_t* start = slot.start;
    if (start == nullptr || address - reinterpret_cast<uintptr_t>(start) >= slot.size) continue;
    if (slot.start != start || !MapBlankPages(slot)) continue;
    errno = saved_errno;
    return;  // The access runs again, and succeeds.
  }
  sigaction(signal, &earlier_action, nullptr);
  raise(signal);
}

// Drivers that embed LLVM install a handler of their own when they first compile.
void ClaimBusErrors() {
  struct sigaction action {};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  static std::once_flag first;
  std::call_once(first, [&] { sigaction(SIGBUS, &action, &earlier_action); });
  sigaction(SIGBUS, &action, nullptr);
}

std::string LastError() { return std::generic_category().message(errno); }

Status CheckKey(const std::string& key) {
  const std::string_view name = std::string_view(key).substr(key.starts_with('/') ? 1 : 0);
  if (name.empty() || name == "." || name == ".." || name.size() >= NAME_MAX ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return BadRequest("key ", Quote(key), " is not a shared memory object's name, such as /frames");
  }
  return OkStatus();
}

Status CannotOpen(const std::string& key) {
  const int error = errno;
  const std::string message = StrCat("key ", Quote(key), ": ", LastError());
  if (error == ENOENT) {
    return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownRegion,
                     StrCat(message, "; a daemon in a container must share the client's /dev/shm"));
  }
  if (error == EMFILE || error == ENFILE) return absl::ResourceExhaustedError(message);
  return absl::FailedPreconditionError(
      StrCat(message, "; the daemon's user must be able to read and write it"));
}

}  // namespace

StatusOr<std::unique_ptr<SharedMapping>> SharedMapping::Open(const std::string& key, int64_t offset,
                                                             int64_t size) {
  RETURN_IF_ERROR(CheckKey(key));
  if (offset < 0) return BadRequest("offset ", offset, " is negative");
  if (size <= 0) return BadRequest("size must be positive, not ", size);

  Descriptor file(shm_open(key.c_str(), O_RDWR | O_NONBLOCK, 0));
  if (file.get() < 0) return CannotOpen(key);
  return Map(std::move(file), StrCat("key ", Quote(key)), offset, size);
}

StatusOr<std::unique_ptr<SharedMapping>> SharedMapping::Adopt(Descriptor file, int64_t size) {
  // Only files in memory have seals. A page of any other could keep a thread waiting for ever.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) != 0 ||
      (fcntl(file.get(), F_GETFL) & O_ACCMODE) != O_RDWR) {
    return BadRequest("the descriptor is not a memfd that can be read and written");
  }
  return Map(std::move(file), "the descriptor", 0, size);
}

StatusOr<std::unique_ptr<SharedMapping>> SharedMapping::Map(Descriptor descriptor,
                                                            const std::string& name, int64_t offset,
                                                            int64_t size) {
  struct stat file {};
  if (fstat(descriptor.get(), &file) != 0 || !S_ISREG(file.st_mode)) {
    return BadRequest(name, " is not shared memory");
  }
  if (offset > file.st_size || size > file.st_size - offset) {
    return BadRequest("offset ", offset, " and size ", size, " reach past the ", file.st_size,
                      " bytes of ", name);
  }
  std::unique_ptr<SharedMapping> mapping(new SharedMapping);
  mapping->file_ = std::move(descriptor);
  mapping->offset_ = offset;
  mapping->size_ = size;
  mapping->object_ = {file.st_dev, file.st_ino};

  for (int i = 0; i < kMostMappings && mapping->slot_ < 0; ++i) {
    if (!slots[i].taken.exchange(true)) mapping->slot_ = i;
  }
  if (mapping->slot_ < 0) return absl::ResourceExhaustedError("too many regions are mapped");
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t lead = offset % page;
  const int64_t length = RoundUp(lead + size, page);
  const int number = mapping->file_.get();
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* pages = mmap(nullptr, length + page, kAccess, MAP_SHARED, number, offset - lead);
  if (pages != MAP_FAILED) {
    mapping->pages_ = {static_cast<uint8_t*>(pages), static_cast<size_t>(lead + size)};
    mapping->mapped_bytes_ = length + page;
    pages = mmap(mapping->pages_.data() + length, page, kAccess, MAP_PRIVATE | MAP_FIXED, number,
                 offset - lead + length - page);
  }
  if (pages == MAP_FAILED) {
    return absl::ResourceExhaustedError(StrCat("mapping ", name, ": ", LastError()));
  }
  ASSIGN_OR_RETURN(mapping->canary_, SecretName());
  mapping->canary_page_ = static_cast<char*>(pages);
  Slot& slot = slots[mapping->slot_];
  slot.severed = false;
  slot.size = mapping->mapped_bytes_;
  slot.start = mapping->pages_.data();
  ClaimBusErrors();
  mapping->canary_.copy(mapping->canary_page_, mapping->canary_.size());
  return mapping;
}

SharedMapping::~SharedMapping() {
  if (slot_ >= 0) slots[slot_].start = nullptr;
  if (!pages_.empty()) munmap(pages_.data(), mapped_bytes_);
  if (slot_ >= 0) slots[slot_].taken = false;
}

Status SharedMapping::Check() const {
  ClaimBusErrors();
  // A device writes to pinned pages without a fault, even once they are no longer the client's.
  struct stat file {};
  if (!severed() && (fstat(file_.get(), &file) != 0 || file.st_size < offset_ + size_ ||
                     std::string_view(canary_page_, canary_.size()) != canary_)) {
    Sever();
  }
  if (!severed()) return OkStatus();
  return absl::FailedPreconditionError(
      "the region has shrunk, its file system is full, or a device hung while using it; register "
      "a new one");
}

void SharedMapping::Sever() const { MapBlankPages(slots[slot_]); }

bool SharedMapping::severed() const { return slots[slot_].severed; }

}  // namespace pixmill
