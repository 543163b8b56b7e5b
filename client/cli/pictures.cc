#include "client/cli/pictures.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/algorithm/container.h"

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

// With the flags that every subcommand has too.
const OperatorCommand& EncodeCommand() {
  static const OperatorCommand kCommand = [] {
    const std::vector<OperatorCommand> commands = DeclaredCommands();
    OperatorCommand encode = *std::ranges::find(commands, "encode", &OperatorCommand::name);
    std::erase_if(encode.flags, [](const OperatorFlag& flag) {
      return flag.field.empty() || flag.name == "format";
    });
    return encode;
  }();
  return kCommand;
}

}  // namespace

std::vector<OperatorFlag> PictureFlags() {
  std::vector<OperatorFlag> flags = {
      {"background", "R,G,B", "Flattens alpha onto this; white if a picture cannot keep alpha."},
      {"to-srgb", "", "Applies colour profiles for .npy outputs too."},
      {"plain", "", "Decodes for pictures as for .npy outputs: no profile, and alpha dropped."},
      {"lenient", "", "Accepts image files that are cut short or damaged."}};
  for (const OperatorFlag& flag : EncodeCommand().flags) {
    flags.push_back({flag.name, flag.value, flag.help});
  }
  return flags;
}

absl::StatusOr<PictureOptions> PictureOptionsOf(const FlagValues& values,
                                                const std::string& pipeline) {
  for (const OperatorFlag& flag : PictureFlags()) {
    if (pipeline.empty() || flag.name == "quality" || !values.contains(flag.name)) continue;
    const bool encodes =
        std::ranges::count(EncodeCommand().flags, flag.name, &OperatorFlag::name) > 0;
    return Invalid("--", flag.name, " is for --steps; pipeline ", pipeline,
                   encodes ? " says how it encodes" : " has its own decode step");
  }
  const auto step = StepOf(EncodeCommand(), values);
  if (!step.ok()) return step.status();
  if (!step->parameters().empty()) {
    return Invalid("--", step->parameters(0).field(), ": expected a number, not a draw");
  }
  PictureOptions options{.encode = step->encode(),
                         .to_srgb = values.contains("to-srgb"),
                         .plain = values.contains("plain"),
                         .lenient = values.contains("lenient")};
  if (options.encode.quality() < 0 || options.encode.quality() > 100) {
    return Invalid("--quality: expected 1 to 100");
  }
  if (options.encode.effort() < 0 || options.encode.effort() > 9) {
    return Invalid("--effort: expected 1 to 9");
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
  return options;
}

Purpose PurposeOf(v1::Encode::Format format) {
  return format == v1::Encode::JPEG ? Purpose::kOpaquePictures : Purpose::kPictures;
}

void SetDecoding(const PictureOptions& options, Purpose purpose, const ImagePaths& images,
                 v1::RunRequest& request) {
  auto& steps = *request.mutable_steps();
  const bool for_the_eye = purpose != Purpose::kArrays && !options.plain &&
                           std::ranges::none_of(steps, TakesPlainPixels);
  const bool keeps_profile =
      options.encode.keep_profile() ||
      std::ranges::any_of(steps, [](const v1::Step& step) { return step.encode().keep_profile(); });
  const bool carried = std::ranges::all_of(steps, CarriesAlpha);
  bool has_alpha = false;
  for (v1::Step& step : steps) {
    if (!step.has_decode() || !images.contains(step.name())) continue;
    v1::Decode& decode = *step.mutable_decode();
    if (options.lenient) decode.set_lenient(true);
    // It settles the colours itself, so the daemon refuses flags for them.
    const bool pictures = for_the_eye && !decode.like_pillow();
    if (pictures && keeps_profile && !options.to_srgb) decode.set_keep_gamut(true);
    if (pictures || options.to_srgb) decode.set_to_srgb(true);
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

void SetEncoding(const PictureOptions& options, bool mixed_formats, v1::Encode& encode) {
  v1::Encode given = options.encode;
  const bool jpeg = encode.format() == v1::Encode::JPEG;
  if (mixed_formats) {
    if (jpeg) given.clear_effort();
    if (!jpeg) given.clear_progressive();
    if (!jpeg) given.clear_optimize();
    if (!jpeg && encode.format() != v1::Encode::AVIF) given.clear_subsampling();
  }
  encode.MergeFrom(given);
}

void SetPictureOptions(const PictureOptions& options, const ImagePaths& images,
                       v1::RunRequest& request) {
  auto& steps = *request.mutable_steps();
  Purpose purpose = request.outputs().empty() ? Purpose::kArrays : Purpose::kPictures;
  std::vector<v1::Encode*> encodes;
  for (v1::Output& output : *request.mutable_outputs()) {
    if (!request.pipeline().empty()) output.set_quality(options.encode.quality());
    auto step = std::ranges::find(steps, output.name(), &v1::Step::name);
    if (output.name().empty() && !steps.empty()) step = steps.end() - 1;
    const bool is_file = step != steps.end() && step->has_encode();
    purpose = std::min(purpose, is_file ? PurposeOf(step->encode().format()) : Purpose::kArrays);
    if (is_file) encodes.push_back(step->mutable_encode());
  }
  const bool mixed_formats = std::ranges::any_of(
      encodes, [&](const v1::Encode* encode) { return encode->format() != encodes[0]->format(); });
  for (v1::Encode* encode : encodes) SetEncoding(options, mixed_formats, *encode);
  SetDecoding(options, purpose, images, request);
}

}  // namespace pixmill::cli
