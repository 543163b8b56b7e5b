#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/engine/request.h"
#include "server/gateway/request_ids.h"

namespace pixmill {

// What the metrics and the log say of one request. A front end begins it when the request arrives.
struct RequestRecord {
  // A gRPC method's name, or "HTTP". It is a literal.
  const char* method = "";
  // The client's address; empty on a Unix socket.
  std::string peer;
  RequestIds ids;
  // From Gateway::Identify().
  StatusOr<Caller> caller = Caller();
  // When the client stops waiting. It is asked until the request has been counted.
  StopCondition stop_condition;
  Time arrived = Clock::now();

  // The rest is known once the message has been read.
  std::string message_id;
  // As the client named it, or empty for steps of its own.
  std::optional<std::string> pipeline;
  std::shared_ptr<Usage> usage;
  // Only for a batch call that was answered.
  int64_t items = 0;
  int64_t failed_items = 0;
  Status first_item_error;
};

}  // namespace pixmill
