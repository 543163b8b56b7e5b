// What an HTTP client sends.
#include <optional>
#include <tuple>

#include "server/http/form.h"
#include "server/http/request_reader.h"
#include "tests/fuzz/targets.h"

namespace pixmill::fuzz {
namespace {

class SmallUpload final : public http::Upload {
 public:
  Status Reserve(int64_t bytes) override {
    if (bytes > most_bytes()) return OverLimit("too large");
    reserved = bytes;
    return OkStatus();
  }
  int64_t most_bytes() const override { return 100; }
  void Run(std::string, std::function<bool()>, Respond) override {}
  http::Response Refuse(const Status&) override { return {}; }

  int64_t reserved = 0;
};

// The method, path, token and body, if the bytes begin with a whole request.
using HttpParts = std::optional<std::tuple<std::string, std::string, std::string, std::string>>;

HttpParts ReadInPieces(std::string_view bytes, size_t piece) {
  http::RequestReader reader;
  SmallUpload upload;
  std::string body;
  std::vector<char> unread;
  for (bool has_head = false; !reader.done();) {
    if (bytes.empty()) return std::nullopt;
    const std::string_view next = bytes.substr(0, piece);
    bytes.remove_prefix(next.size());
    unread.insert(unread.end(), next.begin(), next.end());
    std::string_view input(unread.data(), unread.size());
    if (!has_head) {
      const StatusOr<bool> complete = reader.ReadHead(input);
      if (!complete.ok()) return std::nullopt;
      has_head = *complete;
      if (!upload.Reserve(reader.head().body_bytes.value_or(0)).ok()) return std::nullopt;
    }
    if (has_head && !reader.ReadBody(input, upload, body).ok()) return std::nullopt;
    Require(std::ssize(body) <= upload.reserved, "a body takes only what was reserved");
    Require(input.size() <= http::RequestReader::kMostHeadBytes, "little is left unread");
    unread = std::vector<char>(input.begin(), input.end());
  }
  const http::Head& head = reader.head();
  Require(head.body_bytes.value_or(body.size()) == std::ssize(body), "a body has its length");
  return std::tuple(head.method, head.path, head.authorization, body);
}

bool RunHttpRequest(std::string_view bytes) {
  const HttpParts whole = ReadInPieces(bytes, bytes.size());
  for (const size_t piece : {1, 7}) {
    const HttpParts pieced = ReadInPieces(bytes, piece);
    Require(!whole || !pieced || whole == pieced, "packets' sizes do not change a request");
  }
  return whole.has_value();
}

std::vector<std::string> HttpRequestSeeds() {
  return {"\r\nGET http://host:80/a%2Fb%zz%4?c=d HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
          "POST /v1/pipelines/a HTTP/1.1\r\nAuthorization: Bearer t\r\nExpect: 100-continue\r\n"
          "Content-Length: 5\r\n\r\nhello",
          "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nX-Request-Id: 1\r\n\r\n"
          "3;a=b\r\nabc\r\nA\r\n0123456789\r\n0\r\nAuthorization: late\r\n\r\n"};
}

bool RunForm(std::string_view bytes) {
  const StatusOr<std::string_view> file = http::FileIn(bytes);
  Require(!file.ok() || (!file->empty() && file->data() >= bytes.data() &&
                         file->data() + file->size() <= bytes.data() + bytes.size()),
          "a form's file is a part of it");
  return file.ok();
}

std::vector<std::string> FormSeeds() {
  using namespace std::string_literals;
  return {
      "--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n"
      "--b\r\nContent-Disposition: form-data; filename=\"a.png\"\r\n\r\n\x89PNG\r\n--b--\r\n",
      "\r\n--line\r\nContent-Disposition: form-data; name=image\r\n\r\nII*\0\r\n--line--"s};
}

}  // namespace

Targets HttpTargets() {
  return {{"http_request", {RunHttpRequest, HttpRequestSeeds}},
          {"http_form", {RunForm, FormSeeds}}};
}

}  // namespace pixmill::fuzz
