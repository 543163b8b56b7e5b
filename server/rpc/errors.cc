#include "server/rpc/errors.h"

namespace pixmill {

v1::Error ToError(const Status& status) {
  v1::Error error;
  error.set_code(status.raw_code());
  error.set_message(std::string(status.message()));
  error.set_reason(static_cast<v1::Error::Reason>(ReasonOf(status)));
  if (const std::optional<int> step = StepOf(status)) error.set_step(*step);
  error.set_retry_after_ms(RetryAfterOf(status).value_or(0));
  for (const int64_t bytes : NeededBytesOf(status)) error.add_needed_bytes(bytes);
  return error;
}

grpc::Status Answer(const Status& status, const std::string& id, grpc::ServerContextBase& context) {
  if (status.ok()) return grpc::Status::OK;
  const v1::Error error = ToError(status);
  context.AddTrailingMetadata("pixmill-error-bin", error.SerializeAsString());
  context.AddTrailingMetadata("x-request-id", id);
  if (error.retry_after_ms() > 0) {
    context.AddTrailingMetadata("grpc-retry-pushback-ms", StrCat(error.retry_after_ms()));
  }
  return {static_cast<grpc::StatusCode>(status.code()), error.message()};
}

}  // namespace pixmill
