#include "pixmill/client/internal/layout.h"

#include <atomic>
#include <cstdio>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client::internal {
namespace {

// By name, the tensors that look channel-first, with the input that each comes from.
using Suspects = std::map<std::string, std::string>;

// `batch_axes` come before those of one item.
void Inspect(const std::string& name, const v1::Tensor& tensor, int batch_axes,
             Suspects& suspects) {
  const int rank = tensor.shape_size() - batch_axes;
  if (rank != 3 && rank != 4) return;
  const auto last = tensor.shape().end();
  const bool channels = last[-3] == 1 || last[-3] == 3 || last[-3] == 4;
  if (channels && last[-2] > 4 && last[-1] > 4) suspects.emplace(name, name);
}

template <typename Request>
std::string WarningAbout(const Request& request, Suspects suspects) {
  for (const auto& [name, tensor] : request.inputs()) Inspect(name, tensor, 0, suspects);
  if (suspects.empty()) return "";
  auto source = suspects.begin();
  for (const v1::Step& step : request.steps()) {
    if (!step.inputs().empty()) source = suspects.find(step.inputs(0));
    if (source == suspects.end()) continue;
    // With one number for all channels, these do the same in either layout.
    const bool passes =
        step.has_decode() || step.has_normalize() || step.layout() != v1::Step::LAYOUT_UNSPECIFIED;
    if (!passes && TakesImage(step.op_case())) {
      return absl::StrCat(v1::Step::descriptor()->FindFieldByNumber(step.op_case())->name(),
                          " takes [H,W,C], but input \"", absl::CEscape(source->second),
                          "\" looks channel-first. Set the layout to CHW if it is, or else to HWC");
    }
    if (!passes && !IsInPlace(step.op_case())) {
      source = suspects.end();
    } else if (!step.name().empty()) {
      suspects.emplace(step.name(), source->second);
    }
  }
  return "";
}

}  // namespace

std::string LayoutWarning(const v1::RunRequest& request) { return WarningAbout(request, {}); }

std::string LayoutWarning(const v1::BatchRequest& request) {
  Suspects suspects;
  for (const v1::ItemInput& input : request.item_inputs()) {
    Inspect(input.name(), input.stacked(), 1, suspects);
    if (!input.tensors().empty()) Inspect(input.name(), input.tensors(0), 0, suspects);
  }
  return WarningAbout(request, std::move(suspects));
}

void WarnOnce(const std::string& warning) {
  static std::atomic_flag warned;
  if (warning.empty() || warned.test_and_set()) return;
  std::fprintf(stderr, "pixmill: warning: %s\n", warning.c_str());
}

}  // namespace pixmill::client::internal
