#include "pixmill/client/internal/item_packer.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client::internal {
namespace {

constexpr size_t kAlignment = 64;

absl::Status CannotRead(const std::filesystem::path& path, std::error_code error) {
  const std::string message =
      absl::StrCat("cannot read \"", absl::Utf8SafeCEscape(path.string()),
                   "\": ", error ? error.message() : "it shrank while it was read");
  if (error == std::errc::no_such_file_or_directory) return absl::NotFoundError(message);
  if (error == std::errc::permission_denied) return absl::PermissionDeniedError(message);
  return absl::InvalidArgumentError(message);
}

absl::Status ReadInto(const std::filesystem::path& path, char* to, int64_t bytes) {
  errno = 0;
  if (std::ifstream(path, std::ios::binary).read(to, bytes)) return absl::OkStatus();
  return CannotRead(path, {errno, std::generic_category()});
}

}  // namespace

absl::Status ItemPacker::Pack(Items items, v1::ItemInput& input) {
  return std::visit([&](auto& content) { return this->Pack(content, input); }, items.content);
}

absl::Status ItemPacker::Pack(const std::vector<std::filesystem::path>& paths,
                              v1::ItemInput& input) {
  v1::Files& files = *input.mutable_files();
  size_t total = 0;
  for (const std::filesystem::path& path : paths) {
    std::error_code error;
    const size_t bytes = std::filesystem::file_size(path, error);
    if (error) unread_.emplace(files.sizes_size(), CannotRead(path, error));
    files.add_offsets(static_cast<int64_t>(total));
    files.add_sizes(error ? 0 : static_cast<int64_t>(bytes));
    total += error ? 0 : bytes;
  }
  const absl::StatusOr<char*> start = Reserve(total, files);
  if (!start.ok()) return start.status();
  for (int item = 0; item < files.sizes_size(); ++item) {
    if (files.sizes(item) == 0) continue;
    const absl::Status read =
        ReadInto(paths[item], *start + files.offsets(item), files.sizes(item));
    if (read.ok()) continue;
    unread_.emplace(item, read);
    files.set_sizes(item, 0);
  }
  return absl::OkStatus();
}

absl::Status ItemPacker::Pack(const std::vector<std::string>& contents, v1::ItemInput& input) {
  v1::Files& files = *input.mutable_files();
  size_t total = 0;
  for (const std::string& file : contents) {
    files.add_sizes(std::ssize(file));
    total += file.size();
  }
  absl::StatusOr<char*> next = Reserve(total, files);
  if (!next.ok()) return next.status();
  for (const std::string& file : contents) *next = std::copy(file.begin(), file.end(), *next);
  return absl::OkStatus();
}

absl::Status ItemPacker::Pack(std::vector<v1::Tensor>& tensors, v1::ItemInput& input) {
  for (v1::Tensor& tensor : tensors) {
    if (absl::Status status = Share(tensor); !status.ok()) return status;
    *input.add_tensors() = std::move(tensor);
  }
  return absl::OkStatus();
}

absl::Status ItemPacker::Pack(v1::Tensor& stacked, v1::ItemInput& input) {
  return Share(*input.mutable_stacked() = std::move(stacked));
}

absl::Status ItemPacker::Share(v1::Tensor& tensor) {
  if (room_.size() == 0 || tensor.data().empty()) return absl::OkStatus();
  const auto place = TakeRoom(tensor.data().size());
  if (!place.ok()) return place.status();
  std::copy(tensor.data().begin(), tensor.data().end(), place->data());
  *tensor.mutable_shared() = place->span();
  return absl::OkStatus();
}

absl::StatusOr<char*> ItemPacker::Reserve(size_t bytes, v1::Files& files) {
  if (room_.size() > 0 && bytes > 0) {
    const auto place = TakeRoom(bytes);
    if (!place.ok()) return place.status();
    *files.mutable_shared() = place->span();
    return place->data();
  }
  if (bytes > std::numeric_limits<int>::max()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "files of ", bytes, " bytes are over protobuf's limit of 2 GiB; send fewer at once"));
  }
  files.mutable_data()->resize(bytes);
  return files.mutable_data()->data();
}

absl::StatusOr<SharedBytes> ItemPacker::TakeRoom(size_t bytes) {
  const size_t start = (used_ + kAlignment - 1) / kAlignment * kAlignment;
  SharedBytes place = room_.Part(start, bytes);
  if (place.size() < bytes) {
    return absl::InvalidArgumentError(absl::StrCat("the items take at least ", start + bytes,
                                                   " bytes, but shared_input has ", room_.size()));
  }
  used_ = start + bytes;
  return place;
}

}  // namespace pixmill::client::internal
