// Puts the items of a batch into their messages, and their bytes inline or in shared memory.
#pragma once

#include <map>
#include <utility>

#include "pixmill/client/batch.h"

namespace pixmill::client::internal {

class ItemPacker {
 public:
  // Bytes stay inline if `room` is empty.
  explicit ItemPacker(SharedBytes room) : room_(std::move(room)) {}

  absl::Status Pack(Items items, v1::ItemInput& input);

  // By position, why a file could not be read. It was packed as an empty one.
  const std::map<int, absl::Status>& unread() const { return unread_; }

 private:
  absl::Status Pack(const std::vector<std::filesystem::path>& paths, v1::ItemInput& input);
  absl::Status Pack(const std::vector<std::string>& contents, v1::ItemInput& input);
  absl::Status Pack(std::vector<v1::Tensor>& tensors, v1::ItemInput& input);
  absl::Status Pack(v1::Tensor& stacked, v1::ItemInput& input);

  absl::Status Share(v1::Tensor& tensor);
  // Gives `files` a content of this length, to be filled.
  absl::StatusOr<char*> Reserve(size_t bytes, v1::Files& files);
  absl::StatusOr<SharedBytes> TakeRoom(size_t bytes);

  const SharedBytes room_;
  size_t used_ = 0;
  std::map<int, absl::Status> unread_;
};

}  // namespace pixmill::client::internal
