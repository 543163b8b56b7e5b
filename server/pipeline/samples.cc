#include "server/pipeline/samples.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_join.h"
#include "server/base/checked.h"
#include "server/codec/encode.h"
#include "server/pipeline/definition.h"
#include "server/plan/graph.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

using namespace std::string_view_literals;

// Multiples of 6 suit NV12, and 3 or 1 a channel axis.
constexpr int64_t kSizesToTry[] = {96, 480, 6, 3, 1};
constexpr int64_t kMostElementsByChoice = 4 << 20;
constexpr int32_t kTypicalValue = 16;
constexpr int kDrawsByChance = 12;
constexpr int kJpegQuality = 90;
// A JPEG segment of EXIF, whose only entry is orientation 6.
constexpr std::string_view kTurnedRight =
    "\xff\xe1\0\x22"
    "Exif\0\0MM\0*\0\0\0\x08"
    "\0\1\x01\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"sv;

bool IsFree(const file::Input& input, int axis) {
  return input.image_file() || input.shape(axis) == kAnySize;
}

Shape TypicalShape(const file::Pipeline& pipeline, const file::Input& input, int64_t free_size) {
  if (!input.example_shape().empty()) {
    return {input.example_shape().begin(), input.example_shape().end()};
  }
  if (!input.example_values().empty()) return {input.example_values_size()};
  if (input.image_file()) {
    // The smaller ones are for a daemon with tight limits.
    if (free_size != kSizesToTry[0]) return {free_size, free_size};
    // A network on every pixel of a few photos would keep a CPU for minutes.
    return std::ranges::any_of(pipeline.steps(), &v1::Step::has_in_tiles) ? Shape{96, 128}
                                                                          : Shape{480, 640};
  }
  Shape shape(input.shape().begin(), input.shape().end());
  std::ranges::replace(shape, kAnySize, free_size);
  return shape;
}

bool IsModest(const Sample& sample) {
  return std::ranges::all_of(sample.shapes, [](const Shape& shape) {
    return ElementCount(shape) <= kMostElementsByChoice;
  });
}

// `resize` is given each free axis's size, and its place among that input's free axes.
template <typename Resize>
Sample Resized(const file::Pipeline& pipeline, Sample sample, Resize resize) {
  for (int i = 0; i < pipeline.inputs_size(); ++i) {
    Shape& shape = sample.shapes[i];
    int place = 0;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (IsFree(pipeline.inputs(i), axis)) shape[axis] = resize(shape[axis], place++);
    }
  }
  return sample;
}

void AddIfNew(const Sample& sample, std::vector<Sample>& samples) {
  if (std::ranges::find(samples, sample) == samples.end()) samples.push_back(sample);
}

StatusOr<HostBytes> MakeImageFile(Shape shape, FileKind kind) {
  if (kind == FileKind::kSidewaysJpeg) std::swap(shape[0], shape[1]);
  const TensorDesc image{DataType::kUint8, {shape[0], shape[1], 3}};
  ASSIGN_OR_RETURN(const HostBytes pixels, HostBytes::OnHeap(image.bytes()));
  const int64_t row = shape[1] * 3;
  for (int64_t i = 0; i < pixels.size(); ++i) {
    pixels.data()[i] = static_cast<uint8_t>(i / row + i % row / 4);
  }
  const bool png = kind == FileKind::kPng;
  ASSIGN_OR_RETURN(std::vector<uint8_t> file,
                   codec::Encode({png ? codec::Format::kPng : codec::Format::kJpeg, kJpegQuality},
                                 image, pixels.span()));
  if (kind == FileKind::kSidewaysJpeg) {
    file.insert(file.begin() + 2, kTurnedRight.begin(), kTurnedRight.end());
  }
  return HostBytes::Adopt(std::move(file));
}

}  // namespace

std::vector<Sample> FirstSamples(const file::Pipeline& pipeline) {
  std::vector<Sample> samples;
  for (const int64_t size : kSizesToTry) {
    Sample sample;
    for (const file::Input& input : pipeline.inputs()) {
      sample.shapes.push_back(TypicalShape(pipeline, input, size));
    }
    if (size == 1 || IsModest(sample)) AddIfNew(sample, samples);
  }
  return samples;
}

std::vector<Sample> Variations(const file::Pipeline& pipeline, const Sample& base) {
  std::vector<Sample> samples = {base};
  // Multiples keep whatever divisibility the steps need.
  for (int doubled = 0; doubled < kMaxRank; ++doubled) {
    AddIfNew(Resized(pipeline, base,
                     [&](int64_t size, int place) {
                       return place == doubled ? SaturatingMultiply(size, 2) : size;
                     }),
             samples);
  }
  const Sample large =
      Resized(pipeline, base, [](int64_t size, int) { return SaturatingMultiply(size, 3); });
  if (IsModest(large)) AddIfNew(large, samples);
  AddIfNew(Resized(pipeline, base, [](int64_t size, int) { return CeilDiv(size, 4); }), samples);

  for (const file::Input& input : pipeline.inputs()) {
    for (const FileKind kind : {FileKind::kSidewaysJpeg, FileKind::kPng}) {
      if (input.image_file()) AddIfNew({.shapes = base.shapes, .file_kind = kind}, samples);
    }
    if (input.dtype() != v1::Tensor::INT32) continue;
    for (const int32_t shift : {-1, 1}) AddIfNew({.shapes = base.shapes, .shift = shift}, samples);
  }
  samples.erase(samples.begin());
  return samples;
}

int DrawsToTry(const file::Pipeline& pipeline, const Operators& operators) {
  const bool random = std::ranges::any_of(pipeline.steps(), [&](const v1::Step& step) {
    const auto op = operators.find(step.op_case());
    return !step.parameters().empty() ||
           (op != operators.end() && Graph::Node{.step = &step, .op = &op->second}.IsRandom());
  });
  return random ? ForcedDraws(pipeline.steps()) + kDrawsByChance : 1;
}

int ForcedDraws(const google::protobuf::RepeatedPtrField<v1::Step>& steps) {
  int choices = 1;
  for (const v1::Step& step : steps) {
    if (step.has_one_of()) choices = std::max(choices, step.inputs_size());
  }
  return choices + 1;
}

void ApplyDraw(int draw, v1::RunRequest& request) {
  const int taking_all = ForcedDraws(request.steps()) - 1;
  int position = draw;
  for (v1::Step& step : *request.mutable_steps()) {
    if (step.probability() > 0 && step.probability() < 1) {
      step.set_probability(draw < taking_all ? 1 : draw == taking_all ? 0 : 0.5);
    }
    for (const v1::Parameter& parameter : step.parameters()) {
      if (const int values = parameter.per_item().values_size(); values > 0) position %= values;
    }
    if (!step.has_one_of() || !step.parameters().empty() || draw >= taking_all) continue;
    auto& weights = *step.mutable_one_of()->mutable_weights();
    if (weights.empty()) weights.Resize(std::max(step.inputs_size(), 1), 1);
    // Weights that are wrong stay for the step to refuse, and a choice that never comes stays out.
    const int choice = draw % weights.size();
    if (!(weights[choice] > 0)) continue;
    for (int i = 0; i < weights.size(); ++i) {
      if (i != choice && weights[i] > 0) weights[i] = 0;
    }
  }
  request.mutable_draws()->set_seed(draw);
  request.mutable_draws()->add_positions(position);
}

StatusOr<HostBytes> MakeInput(const file::Pipeline& pipeline, const Sample& sample, int index,
                              const Limits& limits) {
  const file::Input& input = pipeline.inputs(index);
  const TensorDesc desc{static_cast<DataType>(input.dtype()), sample.shapes[index]};
  RETURN_IF_ERROR(CheckSize(desc, limits));
  if (input.image_file()) return MakeImageFile(desc.shape, sample.file_kind);
  ASSIGN_OR_RETURN(HostBytes bytes, HostBytes::OnHeap(desc.bytes()));
  std::ranges::fill(bytes.span(), 0);
  if (desc.dtype != DataType::kInt32) return bytes;
  for (int64_t i = 0; i < desc.elements(); ++i) {
    const int64_t typical =
        i < input.example_values_size() ? input.example_values(static_cast<int>(i)) : kTypicalValue;
    const auto value = static_cast<int32_t>(typical + sample.shift);
    std::memcpy(bytes.data() + i * sizeof value, &value, sizeof value);
  }
  return bytes;
}

std::string ToString(const file::Pipeline& pipeline, const Sample& sample) {
  constexpr int kMostListed = 4;
  std::vector<std::string> parts;
  for (int i = 0; i < std::min(pipeline.inputs_size(), kMostListed); ++i) {
    const Shape& shape = sample.shapes[i];
    parts.push_back(StrCat(Quote(pipeline.inputs(i).name()), " ",
                           pipeline.inputs(i).image_file() ? StrCat("of ", shape[1], "x", shape[0])
                                                           : ToString(shape)));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace pixmill
