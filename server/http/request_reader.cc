#include "server/http/request_reader.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <charconv>

namespace pixmill::http {
namespace {

namespace beast = boost::beast;

// A % that two hexadecimal digits do not follow stands for itself.
std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const char* digits = text.data() + i + 1;
    uint8_t byte = 0;
    const bool escape = text[i] == '%' && i + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[i];
    if (escape) i += 2;
  }
  return decoded;
}

std::string PathOf(std::string_view target) {
  target = target.substr(0, target.find('?'));
  // A proxy may send the whole URL.
  if (const size_t scheme = target.find("://"); scheme < target.find('/')) {
    const size_t path = target.find('/', scheme + 3);
    target = path == std::string_view::npos ? "/" : target.substr(path);
  }
  return PercentDecoded(target);
}

}  // namespace

class RequestReader::Parser final : public beast::http::basic_parser<true> {
 public:
  Parser() {
    // The reader applies its own limits, with messages that name them.
    header_limit(UINT32_MAX);
    body_limit(INT64_MAX);
  }

  // Gives whether it can go on without more input.
  StatusOr<bool> Take(std::string_view& input) {
    if (input.empty()) return false;
    beast::error_code error;
    input.remove_prefix(put(boost::asio::const_buffer(input.data(), input.size()), error));
    RETURN_IF_ERROR(refusal_);
    if (!error || error == beast::http::error::need_more) return !error;
    return BadRequest("the request is not valid HTTP/1.1: ", error.message());
  }

  Head head;
  Upload* upload = nullptr;
  std::string* body = nullptr;

 private:
  using Text = beast::string_view;
  using Error = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Error&) override {
    head.method = method;
    head.path = PathOf(target);
    is_1_0_ = version < 11;
  }

  void on_field_impl(beast::http::field field, Text name, Text value, Error&) override {
    if (is_header_done()) return;  // A trailer.
    if (field == beast::http::field::authorization) head.authorization = value;
    if (field == beast::http::field::transfer_encoding) has_transfer_encoding_ = true;
    if (field == beast::http::field::expect) {
      head.expects_continue = !is_1_0_ && beast::iequals(value, "100-continue");
    }
    if (beast::iequals(name, "x-request-id")) head.x_request_id = value;
    if (beast::iequals(name, "traceparent")) head.traceparent = value;
  }

  void on_header_impl(Error&) override {
    if (has_transfer_encoding_ && !chunked()) {
      refusal_ = BadRequest("the only Transfer-Encoding is chunked");
    }
  }

  size_t on_body_impl(Text bytes, Error& error) override {
    const auto needed = static_cast<int64_t>(body->size() + bytes.size());
    if (needed > reserved_) {
      // Room is taken as bytes come, so that a client cannot hold it with a promise alone.
      const int64_t most = head.body_bytes.value_or(upload->most_bytes());
      reserved_ = std::max(needed, std::min(2 * needed, most));
      refusal_ = upload->Reserve(reserved_);
      if (!refusal_.ok()) {
        error = beast::http::error::body_limit;
        return 0;
      }
      // reserve() itself would round up to twice the former capacity.
      std::string larger;
      larger.reserve(reserved_);
      *body = std::move(larger.append(*body));
    }
    body->append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text bytes, Error& error) override {
    return on_body_impl(bytes, error);
  }

  void on_response_impl(int, Text, int, Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  void on_chunk_header_impl(uint64_t, Text, Error&) override {}
  void on_finish_impl(Error&) override {}

  Status refusal_;
  int64_t reserved_ = 0;
  bool is_1_0_ = false;
  bool has_transfer_encoding_ = false;
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {}
RequestReader::~RequestReader() = default;

Head& RequestReader::head() { return parser_->head; }
bool RequestReader::done() const { return parser_->is_done(); }

StatusOr<bool> RequestReader::ReadHead(std::string_view& input) {
  const size_t given = input.size();
  // Some clients end a body with an empty line.
  while (!parser_->got_some() && (input.starts_with('\r') || input.starts_with('\n'))) {
    input.remove_prefix(1);
  }
  RETURN_IF_ERROR(parser_->Take(input).status());
  const bool complete = parser_->is_header_done();
  head_bytes_ += given - input.size();
  if (head_bytes_ + (complete ? 0 : input.size()) > kMostHeadBytes) {
    return OverLimit("the request's headers are over ", kMostHeadBytes, " bytes");
  }
  if (!complete) return false;
  head().keep_alive = parser_->keep_alive();
  if (!parser_->chunked()) head().body_bytes = parser_->content_length().value_or(0);
  return true;
}

StatusOr<bool> RequestReader::ReadBody(std::string_view& input, Upload& upload, std::string& body) {
  parser_->upload = &upload;
  parser_->body = &body;
  for (bool more = true; more && !done();) {
    ASSIGN_OR_RETURN(more, parser_->Take(input));
  }
  if (done() || input.size() <= kMostHeadBytes) return done();
  return BadRequest("a chunk's header or the trailers are over ", kMostHeadBytes, " bytes");
}

}  // namespace pixmill::http
