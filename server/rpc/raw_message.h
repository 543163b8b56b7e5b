// Protobuf's wire form, field by field, so that tensor bytes stay out of protobuf's hands.
#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <string>
#include <vector>

#include "server/base/host_bytes.h"

namespace pixmill {

// Parsing costs far more memory than the wire form takes, so all that is not tensor bytes is
// capped.
inline constexpr int64_t kMaxDescriptionBytes = 1 << 20;

// Even an error's answer repeats the request's id.
Status CheckId(const std::string& id);

// The tag of a field that holds bytes, a string or a message.
constexpr uint32_t BytesTag(int field) { return field << 3 | 2; }

// What comes before the `length` bytes of such a field.
void AppendHeader(int field, uint64_t length, std::string& out);

// Where in a message a field's bytes are.
struct Extent {
  int offset = 0;
  int size = 0;
};

// Walks one message. All but what ReadBytes() and SkipBytes() take counts against
// kMaxDescriptionBytes.
class FieldReader {
 public:
  // `type` names the message in errors.
  FieldReader(google::protobuf::io::ZeroCopyInputStream& stream, const char* type)
      : in_(&stream), type_(type) {}

  // Calls `on_field(tag)`, which must read the field, for each one in the next `length` bytes.
  template <typename OnField>
  Status ReadFields(int length, OnField on_field) {
    const auto outer = in_.PushLimit(length);
    while (in_.BytesUntilLimit() > 0) {
      const uint32_t tag = in_.ReadTag();
      if (tag == 0) return Malformed();
      RETURN_IF_ERROR(Spend(2));
      RETURN_IF_ERROR(on_field(tag));
    }
    in_.PopLimit(outer);
    return OkStatus();
  }
  // The same, for a field that holds a message.
  template <typename OnField>
  Status ReadMessage(OnField on_field) {
    ASSIGN_OR_RETURN(const int length, ReadLength());
    return ReadFields(length, on_field);
  }
  // An entry of a map from strings to messages. `on_value()` must read the value. Gives the key.
  StatusOr<std::string> ReadMapEntry(const std::function<Status()>& on_value);
  StatusOr<HostBytes> ReadBytes(const HostAllocator& allocate);
  StatusOr<Extent> SkipBytes();
  // Appends the field, with its tag, for protobuf to parse.
  Status CopyField(uint32_t tag, std::string& out);

  Status Spend(int64_t bytes);
  Status Malformed() const { return BadRequest("the message is not a valid ", type_); }

 private:
  StatusOr<int> ReadLength();

  google::protobuf::io::CodedInputStream in_;
  const char* type_;
  int64_t description_bytes_ = 0;
};

// Joins the pieces of a message into a buffer, which shares the large ones.
class BufferWriter {
 public:
  // `kept` lives until the buffer's bytes have been sent.
  explicit BufferWriter(std::shared_ptr<void> kept = nullptr) : kept_(std::move(kept)) {}

  void Append(const std::string& text) { pending_ += text; }
  void Append(HostBytes bytes);
  grpc::ByteBuffer Finish();

 private:
  void Flush();

  std::shared_ptr<void> kept_;
  std::vector<grpc::Slice> slices_;
  std::string pending_;
};

}  // namespace pixmill
