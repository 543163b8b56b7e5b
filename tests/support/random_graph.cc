#include "tests/support/random_graph.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/device/tuning.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

// Fails where the last step does not suit its inputs.
StatusOr<TensorDesc> OutputOf(const Case& graph, const DeviceTraits& traits) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PlannedCase> planned, StartPlanning(graph));
  Planner& planner = *planned->planner;
  RETURN_IF_ERROR(planner.Next(traits).status());
  return planner.tensor(planner.graph().outputs.front()).desc;
}

class GraphMaker {
 public:
  GraphMaker(const Pick& pick, const GraphOptions& options) : pick_(pick), options_(options) {}

  Case Make();

 private:
  struct Named {
    std::string name;
    TensorDesc desc;
  };

  // The first `usual` are the only ones taken without every_variant.
  template <typename T>
  T OneOf(std::initializer_list<T> values, int usual) {
    return values.begin()[pick_(options_.every_variant ? static_cast<int>(values.size()) : usual)];
  }
  const char* Word(std::initializer_list<const char*> words, int usual) {
    return OneOf(words, usual);
  }
  // Each pick is a statement of its own, since compilers differ in the order of arguments.
  std::string Numbers(int64_t count, double first, double step, int choices);
  std::string Size();
  std::string Sampling();
  std::string NewInput(const TensorDesc& desc);

  std::string IndexStep(const Shape& shape);
  std::string ValueStep(const TensorDesc& input, std::vector<std::string>& inputs);
  std::string ImageStep(std::vector<std::string>& inputs);

  const Pick& pick_;
  GraphOptions options_;
  Case graph_;
  std::vector<Named> tensors_;
};

std::string GraphMaker::Numbers(int64_t count, double first, double step, int choices) {
  std::vector<double> values(count);
  for (double& value : values) value = first + step * pick_(choices);
  return StrCat("[", absl::StrJoin(values, ","), "] ");
}

std::string GraphMaker::Size() {
  const int width = 1 + pick_(options_.longest_side);
  return StrCat(" width: ", width, " height: ", 1 + pick_(options_.longest_side), " ");
}

std::string GraphMaker::Sampling() {
  const char* interpolation = Word({"LINEAR", "NEAREST", "CUBIC"}, 1);
  return StrCat("sampling { interpolation: ", interpolation, " border: ", pick_(6), " }");
}

std::string GraphMaker::NewInput(const TensorDesc& desc) {
  graph_.inputs.push_back(Zeros(desc));
  return InputName(graph_.inputs.size() - 1);
}

std::string GraphMaker::IndexStep(const Shape& shape) {
  switch (pick_(6)) {
    case 0:
      return StrCat("flip { ", Word({"horizontal: true", "vertical: true"}, 2), " }");
    case 1:
      return "transpose {}";
    case 2:
      return shape.size() == 4 ? "transpose { perm: [0, 3, 1, 2] }"
                               : "transpose { perm: [2, 0, 1] }";
    case 3:
      if (shape.size() == 3)
        return StrCat("reshape { shape: [1, ", absl::StrJoin(shape, ","), "] }");
      return StrCat("reshape { shape: [-1, ", shape.end()[-2], ",", shape.back(), "] }");
    default: {
      const size_t row_axis = shape.size() == 4 ? 1 : 0;
      std::string crop = "crop {";
      for (const size_t axis : {row_axis, row_axis + 1}) {
        const int start = pick_(static_cast<int>(shape[axis] + 1) / 2);
        absl::StrAppend(&crop, axis == row_axis ? " y: " : " x: ", start,
                        axis == row_axis ? " height: " : " width: ",
                        shape[axis] - start - pick_(static_cast<int>(shape[axis] + 1) / 2));
      }
      return crop + " }";
    }
  }
}

std::string GraphMaker::ValueStep(const TensorDesc& input, std::vector<std::string>& inputs) {
  const int64_t channels = input.shape.back() <= 19 ? input.shape.back() : 1;
  const char* result =
      Word({"dtype: FLOAT32", "dtype: UINT8",
            "dtype: UINT8 quantization { scale: 0.7 zero_point: 101 }", "dtype: INT8",
            "dtype: INT16", "dtype: UINT16", "dtype: INT32", "dtype: FLOAT16", "dtype: BFLOAT16"},
           3);
  const int kind = pick_(5);
  if (kind == 0) return StrCat("convert { ", result, " }");
  if (kind == 1) {
    const std::string mean = Numbers(channels, 0, 0.3, 100);
    const std::string stddev = Numbers(channels, 0.2, 0.11, 20);
    return StrCat("normalize { scale: 0.25 mean: ", mean, "stddev: ", stddev,
                  Word({"", "dtype: FLOAT16", "dtype: BFLOAT16"}, 1), " }");
  }
  const int count = static_cast<int>(tensors_.size());
  inputs.push_back(kind == 2 ? NewInput({OneOf({kF32, kU8, kI16}, 2), {channels}})
                             : tensors_[count - 1 - pick_(std::min(count, 3))].name);
  if (pick_(2) == 1) std::swap(inputs[0], inputs[1]);
  if (kind == 3) return StrCat("concat { axis: ", pick_(3), " }");
  return StrCat(Word({"subtract", "multiply", "add", "abs_diff"}, kind == 2 ? 4 : 1), " { ", result,
                " }");
}

std::string GraphMaker::ImageStep(std::vector<std::string>& inputs) {
  switch (pick_(8)) {
    case 0: {
      const std::string matrix = Numbers(OneOf({6, 9}, 1), 0.013, 0.057, 20);
      const std::string size = Size();
      return StrCat("warp { inverse: true matrix: ", matrix, size, Sampling(), " }");
    }
    case 1:
      inputs.push_back(NewInput({kF32, {1 + pick_(40), 1 + pick_(40), 2}}));
      return StrCat("remap { ", Sampling(), " }");
    case 2:
      return StrCat("filter2d { kernel_width: 3 kernel: ", Numbers(9, -0.1, 0.04, 10), " }");
    case 3:
      return StrCat(
          "convert_color { ",
          Word({"source: RGB target: BGR", "source: RGB target: GRAY", "source: GRAY target: RGB",
                "source: RGB target: BGRA", "source: RGBA target: BGR", "source: NV12 target: RGB"},
               3),
          " }");
    case 4:
      return StrCat("crop { x: -2 y: 1 fill: 9", Size(), " }");
    default: {
      const char* filter = Word({"LINEAR", "LINEAR_ANTIALIAS", "LANCZOS_ANTIALIAS",
                                 "CUBIC_ANTIALIAS", "NEAREST", "CUBIC", "AREA"},
                                4);
      const std::string size = Size();
      return StrCat("resize { fill: 114 filter: ", filter, size, "fit: ", pick_(4), " }");
    }
  }
}

Case GraphMaker::Make() {
  const DeviceTraits traits{.tuning = TuningTable::Load({})->Lookup(false, "", "")};
  const TensorDesc image{OneOf({kU8, kI8, kU16, kI16, kI32, kF16, kBf16, kF32}, 1),
                         {1 + pick_(40), 1 + pick_(40), OneOf<int64_t>({3, 3, 1, 2, 4, 5, 19}, 1)}};
  tensors_.push_back({NewInput(image), image});
  for (const int steps = 2 + pick_(5); std::ssize(graph_.steps) < steps;) {
    // Mostly a chain, but at times a step reads what another has read.
    const bool branch = tensors_.size() > 1 && pick_(8) == 7;
    const Named input = tensors_.end()[branch ? -2 : -1];
    const size_t input_count = graph_.inputs.size();
    std::vector<std::string> inputs = {input.name};
    const int kind = pick_(8);
    std::string op;
    if (kind < 3) op = IndexStep(input.desc.shape);
    if (kind >= 3) op = kind < 6 ? ValueStep(input.desc, inputs) : ImageStep(inputs);
    const std::string name = StrCat("s", graph_.steps.size());
    graph_.steps.push_back(
        StrCat("name: '", name, "' inputs: ['", absl::StrJoin(inputs, "','"), "'] ", op));
    if (const StatusOr<TensorDesc> output = OutputOf(graph_, traits); output.ok()) {
      tensors_.push_back({name, *output});
    } else {
      EXPECT_EQ(output.status().code(), absl::StatusCode::kInvalidArgument) << output.status();
      graph_.steps.pop_back();
      graph_.inputs.resize(input_count);
    }
  }
  return graph_;
}

}  // namespace

Case RandomGraph(const Pick& pick, const GraphOptions& options) {
  return GraphMaker(pick, options).Make();
}

}  // namespace pixmill::test
