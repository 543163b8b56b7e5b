#include "client/cli/pictures.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"

namespace pixmill::cli {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// They move alpha with the pixels, blur it with them, or leave it as it is.
constexpr std::array kCarriersOfAlpha = {"affine",
                                         "autocontrast",
                                         "box_blur",
                                         "brightness",
                                         "color_jitter",
                                         "composite",
                                         "contrast",
                                         "crop",
                                         "decode",
                                         "encode",
                                         "equalize",
                                         "flip",
                                         "gaussian_blur",
                                         "hue",
                                         "invert",
                                         "median_blur",
                                         "pad",
                                         "posterize",
                                         "random_affine",
                                         "random_crop",
                                         "random_flip",
                                         "random_resize",
                                         "random_resized_crop",
                                         "remap",
                                         "resize",
                                         "saturation",
                                         "sharpness",
                                         "solarize",
                                         "transpose",
                                         "unsharp_mask",
                                         "warp",
                                         "random_perspective"};

// Null for a step without an operator.
const FieldDescriptor* OperatorOf(const v1::Step& step) {
  return v1::Step::descriptor()->FindFieldByNumber(step.op_case());
}

// One number would fill alpha too, and three would not fit.
bool HasFillWithoutAlpha(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  const auto& reflection = *message.GetReflection();
  reflection.ListFields(message, &fields);
  return std::ranges::any_of(fields, [&](const FieldDescriptor* field) {
    if (field->is_repeated()) {
      const bool fill = field->name() == "fill" || field->name() == "border_value";
      return fill && reflection.FieldSize(message, field) != 4;
    }
    return field->message_type() != nullptr &&
           HasFillWithoutAlpha(reflection.GetMessage(message, field));
  });
}

bool CarriesAlpha(const v1::Step& step) {
  const FieldDescriptor* op = OperatorOf(step);
  return op != nullptr && absl::c_linear_search(kCarriersOfAlpha, op->name()) &&
         !HasFillWithoutAlpha(step);
}

void PremultiplyIfPossible(v1::Step& step) {
  const FieldDescriptor* op = OperatorOf(step);
  const FieldDescriptor* field =
      op != nullptr ? op->message_type()->FindFieldByName("premultiply_alpha") : nullptr;
  if (field == nullptr) return;
  Message* message = v1::Step::GetReflection()->MutableMessage(&step, op);
  message->GetReflection()->SetBool(message, field, true);
}

bool IsWithAlpha(v1::ConvertColor::Color color) {
  return color == v1::ConvertColor::RGBA || color == v1::ConvertColor::BGRA;
}

// Its image file holds another space's numbers, or it has been told what to make of alpha.
bool TakesPlainPixels(const v1::Step& step) {
  return step.convert_color().source() > v1::ConvertColor::GRAY ||
         IsWithAlpha(step.convert_color().target());
}

}  // namespace

std::vector<OperatorFlag> PictureFlags() {
  return {
      {"quality", "INT", "Of a JPEG, WebP or AVIF output: 1 to 100."},
      {"background", "R,G,B", "Flattens alpha onto this; white if a picture cannot keep alpha."},
      {"to-srgb", "", "Applies colour profiles for .npy outputs too."},
      {"plain", "", "Decodes for pictures as for .npy outputs: no profile, and alpha dropped."}};
}

absl::StatusOr<PictureOptions> PictureOptionsOf(const FlagValues& values,
                                                const std::string& pipeline) {
  PictureOptions options{.to_srgb = values.contains("to-srgb"), .plain = values.contains("plain")};
  if (values.contains("quality") && (!absl::SimpleAtoi(values.at("quality"), &options.quality) ||
                                     options.quality < 0 || options.quality > 100)) {
    return Invalid("--quality: expected 1 to 100");
  }
  if (values.contains("background")) {
    const auto levels = ParseNumbers("background", values.at("background"));
    const auto is_level = [](double x) { return x >= 0 && x <= 255 && x == std::floor(x); };
    if (!levels.ok() || (levels->size() != 1 && levels->size() != 3) ||
        !std::ranges::all_of(*levels, is_level)) {
      return Invalid("--background: expected R,G,B, each from 0 to 255");
    }
    for (size_t i = 0; i < 3; ++i) {
      options.background.push_back(static_cast<int32_t>((*levels)[i % levels->size()]));
    }
  }
  if (!pipeline.empty() && (options.to_srgb || options.plain || !options.background.empty())) {
    return Invalid("--background, --to-srgb and --plain are for --steps; pipeline ", pipeline,
                   " has its own decode step");
  }
  return options;
}

Purpose PurposeOf(v1::Encode::Format format) {
  return format == v1::Encode::JPEG ? Purpose::kOpaquePictures : Purpose::kPictures;
}

void SetDecoding(const PictureOptions& options, Purpose purpose, const ImagePaths& images,
                 v1::RunRequest& request) {
  auto& steps = *request.mutable_steps();
  const bool pictures = purpose != Purpose::kArrays && !options.plain &&
                        std::ranges::none_of(steps, TakesPlainPixels);
  const bool keeps_profile =
      std::ranges::any_of(steps, [](const v1::Step& step) { return step.encode().keep_profile(); });
  const bool carried = std::ranges::all_of(steps, CarriesAlpha);
  bool has_alpha = false;
  for (v1::Step& step : steps) {
    if (!step.has_decode() || !images.contains(step.name())) continue;
    v1::Decode& decode = *step.mutable_decode();
    if (options.to_srgb || (pictures && !keeps_profile)) decode.set_to_srgb(true);
    if (IsReadWithAlpha(request, step.name())) continue;
    const bool keeps = decode.keep_alpha() || IsWithAlpha(decode.color()) ||
                       (carried && decode.color() != v1::ConvertColor::GRAY);
    if (!options.background.empty()) {
      decode.mutable_background()->Assign(options.background.begin(), options.background.end());
    } else if (pictures && purpose == Purpose::kPictures && keeps) {
      decode.set_keep_alpha(has_alpha = true);
    } else if (pictures) {
      decode.set_keep_alpha(false);
      decode.mutable_background()->Resize(3, 255);
    }
  }
  if (has_alpha) std::ranges::for_each(steps, PremultiplyIfPossible);
}

void SetPictureOptions(const PictureOptions& options, const ImagePaths& images,
                       v1::RunRequest& request) {
  auto& steps = *request.mutable_steps();
  Purpose purpose = request.outputs().empty() ? Purpose::kArrays : Purpose::kPictures;
  for (v1::Output& output : *request.mutable_outputs()) {
    if (!request.pipeline().empty()) output.set_quality(options.quality);
    auto step = std::ranges::find(steps, output.name(), &v1::Step::name);
    if (output.name().empty() && !steps.empty()) step = steps.end() - 1;
    const bool encodes = step != steps.end() && step->has_encode();
    purpose = std::min(purpose, encodes ? PurposeOf(step->encode().format()) : Purpose::kArrays);
    if (encodes && options.quality > 0) step->mutable_encode()->set_quality(options.quality);
  }
  SetDecoding(options, purpose, images, request);
}

}  // namespace pixmill::cli
