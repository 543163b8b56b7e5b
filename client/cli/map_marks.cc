#include "client/cli/map_marks.h"

#include <openssl/sha.h>

#include <filesystem>

#include "absl/strings/escaping.h"
#include "client/cli/files.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

namespace pixmill::cli {
namespace {

namespace fs = std::filesystem;

std::string Digest(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

// With the entries of maps in order.
std::string StableBytes(const v1::RunRequest& request) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    request.SerializeToCodedStream(&coded);
  }
  return bytes;
}

// The file itself may be a link whose target changes, as in a versioned data set.
std::string PlaceOf(const std::string& path) {
  std::error_code ignored;  // Reading the file says why.
  const fs::path whole = fs::absolute(path, ignored);
  return fs::weakly_canonical(whole.parent_path(), ignored) / whole.filename();
}

}  // namespace

Origin::Origin(v1::RunRequest work, const std::vector<NamedFile>& inputs,
               const std::string& output) {
  work.clear_id();
  work.clear_priority();
  work.clear_outputs();
  std::string parts = Digest(StableBytes(work)) + Digest(output);
  for (const NamedFile& input : inputs) parts += Digest(input.name) + Digest(PlaceOf(input.path));
  digest_ = Digest(parts);
}

// Short enough to fit in an inode, where it takes no block of its own.
std::string Origin::MarkFor(std::string_view bytes) const {
  return absl::BytesToHexString(Digest(digest_ + Digest(bytes)).substr(0, 16));
}

bool Origin::Made(const std::string& path) const {
  const std::string mark = MarkOf(path);
  if (mark.empty()) return false;
  const auto bytes = ReadFile(path);
  return bytes.ok() && mark == MarkFor(*bytes);
}

bool Origin::MayReplace(const std::string& path, std::string_view bytes) const {
  std::error_code error;
  const fs::file_status kind = fs::status(path, error);
  if (!fs::exists(kind)) return !Exists(path);
  if (!fs::is_regular_file(kind) || Made(path)) return true;  // A pipe is written to, not replaced.
  if (fs::file_size(path, error) != bytes.size()) return false;
  const auto old = ReadFile(path);
  return old.ok() && *old == bytes;
}

absl::Status Origin::Write(const std::string& path, std::string_view bytes) const {
  return WriteFile(path, bytes, MarkFor(bytes));
}

bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace pixmill::cli
