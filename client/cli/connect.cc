#include "client/cli/connect.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/files.h"

namespace pixmill::cli {
namespace {

// The first one, so that the daemon's own file will do.
absl::StatusOr<std::string> TokenIn(const std::string& path) {
  const auto text = ReadFile(path);
  if (!text.ok()) return text.status();
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(*text, "\xEF\xBB\xBF"), '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line[0] == '#') continue;
    return std::string(line.substr(0, line.find_first_of(" \t")));  // Its name may follow.
  }
  return absl::InvalidArgumentError(absl::StrCat(path, " holds no token"));
}

}  // namespace

std::chrono::milliseconds FromSeconds(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

absl::StatusOr<client::TensorClient> Connect(const CommonFlags& flags, int connections) {
  const auto token = flags.token_file.empty() ? flags.token : TokenIn(flags.token_file);
  if (!token.ok()) return token.status();
  client::ClientOptions options{.timeout = FromSeconds(flags.timeout_seconds),
                                .connections = connections,
                                .token = std::string(absl::StripAsciiWhitespace(*token)),
                                .retry = {.budget = FromSeconds(flags.retry_seconds)}};
  const client::TlsOptions& tls = flags.tls_files;
  if (flags.tls || !(tls.ca_file + tls.cert_file + tls.key_file + tls.server_name).empty()) {
    options.tls = tls;
  }
  return client::TensorClient(flags.address, options);
}

}  // namespace pixmill::cli
