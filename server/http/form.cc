#include "server/http/form.h"

#include <cstring>
#include <string>

#include "absl/strings/ascii.h"

namespace pixmill::http {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestBoundaryLine = 200;
constexpr size_t kLongestPartHead = 8 << 10;

// Unlike find(), it takes linear time whatever the text is.
size_t FindInForm(std::string_view text, std::string_view wanted) {
  const void* found = memmem(text.data(), text.size(), wanted.data(), wanted.size());
  return found == nullptr ? kNowhere : static_cast<const char*>(found) - text.data();
}

StatusOr<std::string_view> FileInForm(std::string_view form, size_t line_end) {
  const std::string delimiter = "\r\n" + std::string(form.substr(0, line_end));
  std::string_view file;
  std::string_view field;
  int files = 0;
  int fields = 0;
  for (form.remove_prefix(line_end); !form.starts_with("--");) {
    const size_t end = FindInForm(form, delimiter);
    if (end == kNowhere) return BadRequest("the form ends without its closing boundary");
    const std::string_view part = form.substr(0, end);
    form.remove_prefix(end + delimiter.size());

    const size_t head_end = part.substr(0, kLongestPartHead).find("\r\n\r\n");
    const std::string_view content = head_end == kNowhere ? "" : part.substr(head_end + 4);
    // A browser also sends the file fields that were left empty.
    if (content.empty()) continue;
    const std::string head = absl::AsciiStrToLower(std::string(part.substr(0, head_end)));
    const bool is_file = head.find("filename=") != kNowhere || head.find("filename*=") != kNowhere;
    (is_file ? file : field) = content;
    ++(is_file ? files : fields);
  }
  if (files > 1) return BadRequest("the form has ", files, " files; send one in each request");
  if (files == 1) return file;
  // Some libraries leave the file's name out, and no image is mere text.
  if (fields == 1 && field.find('\0') != kNowhere) return field;
  return BadRequest("the form has no file; with curl, write -F image=@FILE");
}

}  // namespace

StatusOr<std::string_view> FileIn(std::string_view body) {
  const std::string_view form = body.substr(body.starts_with("\r\n") ? 2 : 0);
  const size_t line_end = form.substr(0, kLongestBoundaryLine).find("\r\n");
  if (form.starts_with("--") && line_end != kNowhere) return FileInForm(form, line_end);
  if (body.empty() || body.starts_with("http://") || body.starts_with("https://")) {
    return BadRequest("the body is ", body.empty() ? "empty" : "a URL",
                      "; send the file itself, as with curl --data-binary @FILE, since the daemon "
                      "never fetches one");
  }
  return body;
}

}  // namespace pixmill::http
