#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "server/base/descriptor.h"
#include "server/base/status.h"

namespace pixmill {

// Part of a client's POSIX shared memory object. The client can shrink the object at any moment, so
// touching the bytes may fault. Blank pages then take their place, and Check() fails from then on.
// Thread-safe.
class SharedMapping {
 public:
  // The same for every name and mapping of one object.
  using ObjectId = std::pair<dev_t, ino_t>;

  static constexpr int kMostMappings = 8192;

  static StatusOr<std::unique_ptr<SharedMapping>> Open(const std::string& key, int64_t offset,
                                                       int64_t size);
  // The first `size` bytes of a memfd, or of an object that the client has opened.
  static StatusOr<std::unique_ptr<SharedMapping>> Adopt(Descriptor file, int64_t size);
  ~SharedMapping();
  SharedMapping(const SharedMapping&) = delete;
  SharedMapping& operator=(const SharedMapping&) = delete;

  uint8_t* data() const { return pages_.data() + (std::ssize(pages_) - size_); }
  int64_t size() const { return size_; }
  // From the start of the first page.
  std::span<uint8_t> pages() const { return pages_; }
  int64_t offset() const { return offset_; }
  const ObjectId& object() const { return object_; }

  // FAILED_PRECONDITION if the bytes are not, or at some time were not, the client's.
  Status Check() const;
  // Cuts the mapping off from the client's memory, as a fault does.
  void Sever() const;
  bool severed() const;

 private:
  SharedMapping() = default;

  // `name` is for errors.
  static StatusOr<std::unique_ptr<SharedMapping>> Map(Descriptor descriptor,
                                                      const std::string& name, int64_t offset,
                                                      int64_t size);

  Descriptor file_;
  int slot_ = -1;
  std::span<uint8_t> pages_;
  int64_t mapped_bytes_ = 0;
  // After the pages comes a private copy of the last one, with a secret written on it. Truncation
  // takes away even a private copy, so it shows although the object has grown again since.
  char* canary_page_ = nullptr;
  std::string canary_;
  int64_t offset_ = 0;
  int64_t size_ = 0;
  ObjectId object_;
};

}  // namespace pixmill
