#pragma once

#include <string>
#include <string_view>

namespace pixmill {

// What a call is known by in the log. Both are short printable ASCII, and so fit in a header.
struct RequestIds {
  // From the headers of these names, which may be empty.
  static RequestIds From(std::string_view x_request_id, std::string_view traceparent);

  // The client's own, or else the trace's, or else a random one.
  std::string id;
  // Empty without a valid W3C traceparent.
  std::string trace_id;
};

}  // namespace pixmill
