#include "tests/support/step_draw.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "tests/support/op_request.h"

namespace pixmill::test {

StepDraw::StepDraw(const Pick& pick, const GraphOptions& options, std::vector<std::string> earlier,
                   const std::string& input_name, TensorDesc input, std::vector<Array>& arrays)
    : pick_(pick),
      options_(options),
      earlier_(std::move(earlier)),
      input_names_{input_name},
      input_(std::move(input)),
      arrays_(arrays) {}

int64_t StepDraw::channels() const { return input_.shape.back() <= 19 ? input_.shape.back() : 1; }

double StepDraw::Number(double lowest, double highest) {
  return lowest + (highest - lowest) * Below(98) / 97;
}

std::string StepDraw::Numbers(int64_t count, double lowest, double highest) {
  std::vector<double> values(count);
  for (double& value : values) value = Number(lowest, highest);
  return StrCat("[", absl::StrJoin(values, ","), "] ");
}

std::string StepDraw::Size() {
  const int width = 1 + Below(options_.longest_side);
  return StrCat(" width: ", width, " height: ", 1 + Below(options_.longest_side), " ");
}

std::string StepDraw::ResultType() {
  return OneOf(
      {"dtype: FLOAT32", "dtype: UINT8", "dtype: UINT8 quantization { scale: 0.7 zero_point: 101 }",
       "dtype: INT8", "dtype: INT16", "dtype: UINT16", "dtype: INT32", "dtype: FLOAT16",
       "dtype: BFLOAT16"},
      3);
}

void StepDraw::AddInput(Array array) {
  input_names_.push_back(InputName(arrays_.size()));
  arrays_.push_back(std::move(array));
}

void StepDraw::AddEarlierTensor() {
  input_names_.push_back(earlier_.rbegin()[Below(std::min(static_cast<int>(earlier_.size()), 3))]);
}

void StepDraw::ShuffleInputs() {
  if (Below(2) == 1) std::swap(input_names_[0], input_names_[1]);
}

void StepDraw::ReplaceImage(Array array) {
  arrays_[0] = std::move(array);
  must_be_first_ = true;
}

}  // namespace pixmill::test
