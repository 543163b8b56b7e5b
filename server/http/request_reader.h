#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/http/message.h"

namespace pixmill::http {

// Reads one HTTP/1 request from bytes as they come. It does no input or output.
class RequestReader {
 public:
  // Of the request line and the headers together, and of what lies between two chunks.
  static constexpr size_t kMostHeadBytes = 32 << 10;

  RequestReader();
  ~RequestReader();

  // Each takes what it can from the front of `input`, and gives whether its part is complete. If
  // not, call it again with what is left and more.
  // OverLimit() if the head is too long.
  StatusOr<bool> ReadHead(std::string_view& input);
  // Appends to `body`, which grows only by what `upload` has reserved.
  StatusOr<bool> ReadBody(std::string_view& input, Upload& upload, std::string& body);

  // As far as it has been read.
  Head& head();
  // Whether all of the request has been read, so that another can follow.
  bool done() const;

 private:
  class Parser;
  std::unique_ptr<Parser> parser_;
  size_t head_bytes_ = 0;
};

}  // namespace pixmill::http
