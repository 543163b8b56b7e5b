#include "pixmill/client/error.h"

#include <string>

#include "absl/strings/cord.h"
#include "pixmill/client/internal/request_id.h"

namespace pixmill::client {
namespace {

constexpr char kPayloadUrl[] = "type.googleapis.com/pixmill.v1.Error";

}  // namespace

v1::Error ErrorOf(const absl::Status& status) {
  v1::Error error;
  if (const auto payload = status.GetPayload(kPayloadUrl)) {
    error.ParseFromString(std::string(*payload));
  }
  error.set_code(static_cast<int>(status.code()));
  error.set_message(std::string(status.message()));
  return error;
}

std::string RequestIdOf(const absl::Status& status) {
  return std::string(status.GetPayload(internal::kRequestIdPayload).value_or(absl::Cord()));
}

absl::Status StatusOf(const v1::Error& error) {
  absl::Status status(static_cast<absl::StatusCode>(error.code()), error.message());
  v1::Error details = error;
  details.clear_message();  // The status has it, and it need not be the UTF-8 that protobuf wants.
  status.SetPayload(kPayloadUrl, absl::Cord(details.SerializeAsString()));
  return status;
}

}  // namespace pixmill::client
