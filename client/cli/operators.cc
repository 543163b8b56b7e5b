#include "client/cli/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/output.h"
#include "pixmill/client/error.h"

namespace pixmill::cli {
namespace {

using Color = v1::ConvertColor;
using Point = std::complex<double>;

constexpr char kFirstInput[] = "in0";
constexpr double kLongestSide = 1e9;

bool IsYuv(Color::Color color) { return color == Color::NV12 || color == Color::I420; }

// What image files are decoded to.
absl::StatusOr<Color::Color> ColorOf(const FlagValues& values, const v1::Step& step) {
  Color::Color color = Color::RGB;
  const bool given = values.contains("color");
  if (given && (!Color::Color_Parse(absl::AsciiStrToUpper(values.at("color")), &color) ||
                color == Color::COLOR_UNSPECIFIED || color > Color::GRAY)) {
    return Invalid("--color: expected rgb, rgba, gray, bgr or bgra");
  }
  if (step.has_convert_color()) {
    const Color::Color source = step.convert_color().source();
    if (source == Color::COLOR_UNSPECIFIED) return color;
    // YUV is one tall plane, and a file holds another space's channels as if they were RGB.
    const Color::Color decoded = IsYuv(source)          ? Color::GRAY
                                 : source > Color::GRAY ? Color::RGB
                                                        : source;
    if (given && color != decoded)
      return Invalid("--color and --source differ; give only --source");
    return decoded;
  }
  return color;
}

absl::StatusOr<std::vector<double>> Numbers(const FlagValues& values, const std::string& flag,
                                            std::vector<double> otherwise) {
  if (!values.contains(flag)) return otherwise;
  auto numbers = ParseNumbers(flag, values.at(flag));
  if (!numbers.ok() || numbers->size() == otherwise.size()) return numbers;
  return Invalid("--", flag, ": expected ", otherwise.size(), " number",
                 otherwise.size() == 1 ? "" : "s");
}

// Unless a field has that flag.
void AddFlag(OperatorFlag flag, OperatorCommand& command) {
  if (std::ranges::count(command.flags, flag.name, &OperatorFlag::name) > 0) return;
  command.flags.push_back(std::move(flag));
}

// What SetDefaults() does, for the help. By the command and its flag.
std::map<std::pair<std::string, std::string>, std::string> HelpOfDefaults() {
  return {
      {{"resize", "filter"}, "linear-antialias, Pillow's bilinear, by default."},
      {{"crop", "x"}, "The window's first column. Without x and y the window is centred."},
      {{"flip", "horizontal"}, "Swaps left and right; the default without --vertical."},
      {{"filter2d", "kernel-width"}, "Not needed for a square kernel."},
      {{"convert-color", "source"}, "Also what an image file is decoded to; rgb by default."},
      {{"encode", "format"}, "By default, what the output's extension says."},
  };
}

void SetDefaults(OperatorCall& call) {
  v1::Step& step = call.step;
  const auto lacks = [&](const char* flag) { return !call.values.contains(flag); };
  if (step.has_resize() && lacks("filter")) {
    step.mutable_resize()->set_filter(v1::Resize::LINEAR_ANTIALIAS);
  } else if (step.has_crop() && lacks("x") && lacks("y") && lacks("window")) {
    step.mutable_crop()->set_center(true);
  } else if (step.has_flip() && lacks("vertical")) {
    step.mutable_flip()->set_horizontal(true);
  } else if (step.has_filter2d() && lacks("kernel-width")) {
    const auto side = static_cast<int>(std::lround(std::sqrt(step.filter2d().kernel_size())));
    const int count = step.filter2d().kernel_size();
    step.mutable_filter2d()->set_kernel_width(side * side == count ? side : 0);
  } else if (step.has_convert_color() && lacks("source")) {
    step.mutable_convert_color()->set_source(call.color);
  } else if (step.has_decode() && lacks("dtype") && !(step.decode().stored() && lacks("depth"))) {
    step.mutable_decode()->set_dtype(call.depth);
  }
}

// The source's centre goes to the output's.
absl::Status SetTurn(const FlagValues& values, Point size, v1::Warp& warp) {
  const auto degrees = Numbers(values, "rotate", {0});
  if (!degrees.ok()) return degrees.status();
  const auto scale = Numbers(values, "scale", {1});
  if (!scale.ok()) return scale.status();
  const Point output_size(warp.width() > 0 ? warp.width() : size.real(),
                          warp.height() > 0 ? warp.height() : size.imag());
  const Point turn = (*scale)[0] * std::polar(1.0, -(*degrees)[0] * std::numbers::pi / 180);
  const Point shift = (output_size - Point(1, 1) - turn * (size - Point(1, 1))) / 2.0;
  const std::array matrix = {turn.real(), -turn.imag(), shift.real(),
                             turn.imag(), turn.real(),  shift.imag()};
  warp.mutable_matrix()->Add(matrix.begin(), matrix.end());
  return absl::OkStatus();
}

// The centres of the output's corner pixels come from the four points. A side that is not given is
// as long as the longer of the two edges that become it.
absl::Status SetCorners(const FlagValues& values, v1::Warp& warp) {
  const auto xy = Numbers(values, "corners", std::vector<double>(8));
  if (!xy.ok()) return xy.status();
  std::array<Point, 4> p;
  for (size_t i = 0; i < p.size(); ++i) p[i] = {(*xy)[2 * i], (*xy)[2 * i + 1]};
  const auto cross = [](Point a, Point b) { return (std::conj(a) * b).imag(); };
  const double bend = cross(p[1] - p[2], p[3] - p[2]);
  for (size_t i = 0; i < p.size(); ++i) {
    const Point corner = p[(i + 1) % 4];
    if (!(cross(p[i] - corner, p[(i + 2) % 4] - corner) * bend > 0)) {
      return Invalid("--corners: the points must go round a convex shape, in order");
    }
  }
  const auto side = [](Point a, Point b) {
    return static_cast<int>(std::lround(std::min(std::max(abs(a), abs(b)), kLongestSide))) + 1;
  };
  if (warp.width() == 0) warp.set_width(side(p[1] - p[0], p[2] - p[3]));
  if (warp.height() == 0) warp.set_height(side(p[3] - p[0], p[2] - p[1]));
  if (warp.width() < 2 || warp.height() < 2) return Invalid("--corners needs sides of 2 or more");

  // The map from the unit square, whose bottom row is (g, h, 1).
  const Point excess = p[0] - p[1] + p[2] - p[3];
  const double g = cross(excess, p[3] - p[2]) / bend;
  const double h = cross(p[1] - p[2], excess) / bend;
  const double right = warp.width() - 1;
  const double bottom = warp.height() - 1;
  const Point across = (p[1] * (1 + g) - p[0]) / right;
  const Point down = (p[3] * (1 + h) - p[0]) / bottom;
  const std::array matrix = {across.real(), down.real(), p[0].real(),
                             across.imag(), down.imag(), p[0].imag(),
                             g / right,     h / bottom,  1.0};
  warp.mutable_matrix()->Add(matrix.begin(), matrix.end());
  warp.set_inverse(true);
  return absl::OkStatus();
}

v1::Step& LastStep(v1::RunRequest& request) { return *request.mutable_steps()->rbegin(); }

// The width and height of the first input. Only the daemon can tell an image file's.
absl::StatusOr<Point> SizeOfInput(const client::TensorClient& client, const v1::RunRequest& request,
                                  const ImagePaths& images) {
  if (!request.inputs().contains(kFirstInput)) {
    const auto file = client.Probe(request.inputs().at(request.steps(0).inputs(0)).data());
    if (file.ok()) return Point(file->width(), file->height());
    if (!absl::IsInvalidArgument(file.status())) return file.status();
    return Invalid(images.at(kFirstInput), ": ", file.status().message());
  }
  const v1::Tensor& image = request.inputs().at(kFirstInput);
  if (image.shape_size() < 2) return Invalid("the input is not an image");
  const int first_axis = request.steps().rbegin()->layout() == v1::Step::CHW
                             ? image.shape_size() - 2
                             : static_cast<int>(image.shape_size() == 4);
  return Point(image.shape(first_axis + 1), image.shape(first_axis));
}

absl::Status AimWarp(const client::TensorClient& client, const FlagValues& values,
                     const ImagePaths& images, v1::RunRequest& request) {
  const bool turns = values.contains("rotate") || values.contains("scale");
  const size_t matrices = values.count("matrix") + values.count("matrices");
  if (matrices + values.count("corners") + (turns ? 1 : 0) != 1) {
    return Invalid("give one of --rotate and/or --scale, --corners, --matrix and --matrices");
  }
  if (matrices > 0) return absl::OkStatus();
  if (values.contains("inverse")) return Invalid("--inverse is for --matrix or --matrices");
  v1::Warp& warp = *LastStep(request).mutable_warp();
  if (!turns) return SetCorners(values, warp);
  const auto size = SizeOfInput(client, request, images);
  return size.ok() ? SetTurn(values, *size, warp) : size.status();
}

// A picture becomes a batch of one in the weights' type, and `depth` again for an image file.
void ConvolvePicture(bool to_image, v1::Tensor::DataType depth, v1::RunRequest& request) {
  v1::Step convolution = LastStep(request);
  request.mutable_steps()->RemoveLast();
  const auto weights = request.inputs().find(convolution.inputs(1));
  v1::Step& convert = *request.add_steps();
  convert.add_inputs(kFirstInput);
  convert.mutable_convert()->set_dtype(weights == request.inputs().end() ? v1::Tensor::FLOAT32
                                                                         : weights->second.dtype());
  v1::Step& batch = *request.add_steps();
  batch.set_name("batch");
  batch.mutable_concat()->set_stack(true);
  convolution.set_inputs(0, "batch");
  convolution.mutable_conv2d()->set_layout(v1::Conv2d::NHWC);
  *request.add_steps() = convolution;
  if (to_image) request.add_steps()->mutable_convert()->set_dtype(depth);
}

// Adds the call's step, after those that decode its files.
absl::StatusOr<ImagePaths> AddOperator(const OperatorCall& call,
                                       const std::vector<NamedFile>& inputs,
                                       const NamedFile& output, v1::RunRequest& request) {
  v1::Step& step = *request.add_steps() = call.step;
  auto format = FormatOfExtension(output.Extension());
  if (step.has_encode()) {
    format =
        call.values.contains("format") ? step.encode().format() : format.value_or(v1::Encode::PNG);
    step.mutable_encode()->Clear();  // SetEncoding() gives the rest, as for any subcommand.
    step.mutable_encode()->set_format(*format);
  }
  const bool blue_first = call.color == Color::BGR || call.color == Color::BGRA;
  if (format && blue_first && !step.has_convert_color()) {
    return Invalid("--color ", call.values.at("color"),
                   " is for .npy arrays; an image file would have red and blue swapped");
  }
  auto images = AddInputs(inputs, request);
  if (!images.ok()) return images;
  for (int i = 0; i < request.steps_size() - 1; ++i) {
    request.mutable_steps(i)->set_layout(step.layout());
    v1::Decode& decode = *request.mutable_steps(i)->mutable_decode();
    if (decode.color() != Color::RGBA) {
      decode.set_color(call.color);
    } else if (blue_first) {
      decode.set_color(Color::BGRA);  // An overlay keeps its alpha.
    }
    decode.set_dtype(call.depth);
  }
  if (step.has_decode() && !step.decode().stored() && images->contains(kFirstInput)) {
    step.set_name("decoded");
    images->emplace(step.name(), inputs[0].path);  // So it gets the defaults of an added step.
  }
  SetDecoding(call.pictures, format ? PurposeOf(*format) : Purpose::kArrays, *images, request);
  return images;
}

}  // namespace

std::vector<OperatorCommand> OperatorCommands() {
  std::vector<OperatorCommand> commands = DeclaredCommands();
  const auto help_of_defaults = HelpOfDefaults();
  for (OperatorCommand& command : commands) {
    for (OperatorFlag& flag : command.flags) {
      const auto help = help_of_defaults.find({command.name, flag.name});
      if (help != help_of_defaults.end()) flag.help = help->second;
    }
    if (command.name == "warp") {
      AddFlag({"rotate", "DEGREES", "Anticlockwise about the centre."}, command);
      AddFlag({"scale", "FACTOR", "About the centre."}, command);
      AddFlag({"corners", "X,Y,...",
               "Four source points, clockwise from the top left, to fill the output."},
              command);
    }
    // The seed of an operator's own noise serves the draws too.
    if (std::ranges::count(command.flags, "seed", &OperatorFlag::name) == 0) {
      AddFlag({"seed", "INT",
               absl::StrCat("For random steps; 0 by default. A flag's one number may be drawn: ",
                            kDrawForms)},
              command);
    }
    AddFlag({"color", "rgb|rgba|gray|bgr|bgra",
             "What image files are decoded to; rgb by default, with alpha if a picture keeps it."},
            command);
    AddFlag({"depth", "8|16", "The bits that image files are decoded to; 8 by default."}, command);
    for (OperatorFlag& flag : PictureFlags()) AddFlag(std::move(flag), command);
  }
  return commands;
}

absl::StatusOr<OperatorCall> OperatorCallOf(const OperatorCommand& command, FlagValues values) {
  // Encode's flag is a field, and takes the extension that the other subcommands' flag does.
  if (values.contains("format") && values.at("format") == "jpg") values["format"] = "jpeg";
  const auto step = StepOf(command, values);
  if (!step.ok()) return step.status();
  const auto color = ColorOf(values, *step);
  if (!color.ok()) return color.status();
  const auto pictures = PictureOptionsOf(values);
  if (!pictures.ok()) return pictures.status();
  const auto seed = values.contains("seed") ? ParseSeed(values.at("seed")) : 0;
  if (!seed.ok()) return seed.status();
  OperatorCall call{values, *step, *color, v1::Tensor::UINT8, *pictures, *seed};
  if (values.contains("depth") && values.at("depth") != "8") {
    if (values.at("depth") != "16") return Invalid("--depth: expected 8 or 16");
    call.depth = v1::Tensor::UINT16;
  }
  SetDefaults(call);
  return call;
}

absl::StatusOr<OperatorResult> ComputeOperator(const client::TensorClient& client,
                                               const OperatorCall& call,
                                               const std::vector<NamedFile>& inputs,
                                               const NamedFile& output, size_t position,
                                               bool& no_picture) {
  v1::RunRequest request;
  request.mutable_draws()->set_seed(call.seed);
  request.mutable_draws()->add_positions(position);
  auto images = AddOperator(call, inputs, output, request);
  if (!images.ok()) return images.status();
  const v1::Step& step = call.step;
  if (step.has_warp()) {
    const absl::Status status = AimWarp(client, call.values, *images, request);
    if (!status.ok()) return status;
  }
  const bool picture = step.has_conv2d() && !request.inputs().contains(kFirstInput);
  if (picture) {
    ConvolvePicture(output.Extension() != ".npy", call.depth, request);
  } else if (absl::Status status = AddOutputs({output}, request, *images); !status.ok()) {
    return status;
  }
  if (LastStep(request).has_encode()) {
    SetEncoding(call.pictures, call.follows_inputs_format, *LastStep(request).mutable_encode());
    LastStep(request).set_layout(step.layout());
  }

  auto response = client.Run(request);
  if (!response.ok()) {
    no_picture = !step.has_encode() && LastStep(request).has_encode() &&
                 absl::IsInvalidArgument(response.status()) &&
                 client::ErrorOf(response.status()).step() == request.steps_size() - 1;
    return Explain(response.status(), request, *images, /*numbered=*/false);
  }
  Renumber(request, *images, *response);
  if (response->outputs().empty()) return absl::DataLossError("the response has no output");
  v1::Tensor& result = *response->mutable_outputs(0);
  if (picture && result.shape_size() > 0) result.mutable_shape()->erase(result.shape().begin());
  auto bytes = BytesOfFile(client, output, result, call.pictures.encode);
  if (!bytes.ok()) return bytes.status();
  result.clear_data();
  return OperatorResult{*std::move(bytes), *std::move(response)};
}

}  // namespace pixmill::cli
