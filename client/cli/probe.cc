// `pixmill probe`: what image files hold.
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"

namespace pixmill::cli {
namespace {

std::string ProbeLine(const std::string& path, const v1::ProbeResponse& image) {
  return Printable(absl::StrCat(
      path, ": ", image.format(), " ", image.width(), "x", image.height(), ", ", image.depth(),
      image.depth() == 1 ? " bit" : " bits", image.has_alpha() ? ", alpha" : "",
      image.has_profile() ? ", colour profile" : "",
      image.frames() > 1 ? absl::StrCat(", ", image.frames(), " frames") : ""));
}

// Protobuf's own JSON would put the sizes in quotes.
std::string ProbeJson(const std::string& path, const v1::ProbeResponse& image) {
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  return absl::StrFormat(
      R"({"file": %s, "format": %s, "width": %d, "height": %d, "has_alpha": %s, "depth": %d, )"
      R"("frames": %d, "orientation": %d, "channels": %d, "dtype": "%s", "has_profile": %s})",
      JsonString(path), JsonString(image.format()), image.width(), image.height(),
      truth(image.has_alpha()), image.depth(), image.frames(), image.orientation(),
      image.channels(), v1::Tensor::DataType_Name(image.dtype()), truth(image.has_profile()));
}

}  // namespace

absl::Status Probe(const CommonFlags& common, const std::vector<std::string>& files) {
  const auto client = Connect(common);
  if (!client.ok()) return client.status();
  std::vector<std::string> lines;
  std::vector<std::string> failures;
  for (const std::string& path : files) {
    auto bytes = ReadFile(path);
    if (!bytes.ok()) {
      failures.emplace_back(bytes.status().message());
      continue;
    }
    const auto image = client->Probe(*std::move(bytes));
    if (image.ok()) {
      lines.push_back((common.json ? ProbeJson : ProbeLine)(path, *image));
    } else if (absl::IsInvalidArgument(image.status())) {
      failures.push_back(absl::StrCat(path, ": ", image.status().message()));
    } else {
      return {image.status().code(), absl::StrCat(path, ": ", image.status().message())};
    }
  }
  if (common.json) lines = {"[" + absl::StrJoin(lines, ",\n ") + "]"};
  for (const std::string& line : lines) absl::PrintF("%s\n", line);
  return failures.empty() ? absl::OkStatus() : Invalid(absl::StrJoin(failures, "\npixmill: "));
}

}  // namespace pixmill::cli
