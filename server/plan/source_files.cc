#include "server/plan/source_files.h"

#include <algorithm>

namespace pixmill {
namespace {

struct SourceFile {
  // The file's tensor, if there is one.
  int tensor = -1;
  // The last of the inputs that an Encode gets.
  size_t last_input = kSourceFileInput;
  // It depends on an item's draws.
  bool varies = false;

  bool operator==(const SourceFile&) const = default;
};

size_t LastInputAfter(const v1::Decode& decode) {
  if (!decode.to_srgb()) return kGreyProfileInput;
  return KeepsRgbProfile(decode) ? kRgbProfileInput : kSourceFileInput;
}

// Of the step's output. An image comes from where the first input does.
SourceFile SourceFileOf(const Graph::Node& node, const std::vector<SourceFile>& sources) {
  if (node.step->has_decode()) return {node.inputs[0], LastInputAfter(node.step->decode())};
  if (node.inputs.empty()) return {};
  const SourceFile& first = sources[node.inputs[0]];
  const auto differs = [&](int input) { return sources[input] != first; };
  const bool varies = node.op->choose != nullptr && std::ranges::any_of(node.inputs, differs);
  return varies ? SourceFile{.varies = true} : first;
}

}  // namespace

Status AddSourceFiles(Graph& graph) {
  std::vector<SourceFile> sources(graph.input_count);
  for (Graph::Node& node : graph.nodes) {
    const SourceFile& source = sources.emplace_back(SourceFileOf(node, sources));
    const v1::Encode& encode = node.step->encode();
    if (!encode.keep_profile() && !encode.keep_copyright()) continue;
    if (source.varies) {
      return AtStep(static_cast<int>(&node - graph.nodes.data()), node.op_name,
                    BadRequest(encode.keep_profile() ? "keep_profile" : "keep_copyright",
                               ": one_of chooses among images that are decoded apart; choose "
                               "among their encoded files instead"));
    }
    if (source.tensor < 0) continue;
    node.inputs.resize(source.last_input + 1, source.tensor);
  }
  return OkStatus();
}

bool ReadsSourceFiles(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Graph::Node& node) {
    return node.step->has_encode() && node.inputs.size() > kSourceFileInput;
  });
}

}  // namespace pixmill
