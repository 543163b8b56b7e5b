// Runs a picture through the core operators and draws the results on one sheet. OpenCV only draws
// the test card and the sheet; every panel comes from the daemon.
#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/files.h"
#include "opencv2/imgproc.hpp"
#include "pixmill/client/client.h"

namespace {

using pixmill::client::Client;
using pixmill::client::Inputs;

constexpr int kSide = 360;  // Of a panel.
constexpr int kColumns = 4;
constexpr int kGap = 24;
constexpr int kTitleHeight = 84;
constexpr int kCaptionHeight = 56;
const cv::Scalar kPaper(22, 25, 32);  // Colours are RGB, as the daemon decodes and encodes them.
const cv::Scalar kInk(240, 242, 246);
const cv::Scalar kFaintInk(150, 160, 178);

struct Panel {
  std::string title;
  std::string detail;
  std::string steps;  // On the inputs of InputsFor().
};

std::string WarpStep(const cv::Mat_<double>& matrix) {
  return absl::StrFormat(
      R"({"inputs": ["image"], "warp": {"matrix": [%s], "sampling": {"border_value": [38, 43, 54]}}})",
      absl::StrJoin(matrix.begin(), matrix.end(), ","));
}

std::vector<Panel> Panels() {
  constexpr float kEnd = kSide - 1;
  const std::vector<cv::Point2f> corners = {{0, 0}, {kEnd, 0}, {kEnd, kEnd}, {0, kEnd}};
  const std::vector<cv::Point2f> tilted = {{90, 50}, {300, 20}, {345, 335}, {15, 290}};
  return {
      {"Transpose", "rows become columns", R"({"inputs": ["image"], "transpose": {}})"},
      {"Warp, affine", "turned 20 degrees, scaled 0.75",
       WarpStep(cv::getRotationMatrix2D({kEnd / 2, kEnd / 2}, 20, 0.75))},
      {"Warp, perspective", "four corners moved",
       WarpStep(cv::getPerspectiveTransform(corners, tilted))},
      {"Crop, Resize", "the middle, enlarged 2.5 times",
       R"({"inputs": ["image"], "crop": {"center": true, "width": 144, "height": 144}},
          {"resize": {"filter": "LINEAR", "width": 360, "height": 360}})"},
      {"Concat", "two by two, with its transpose",
       R"({"inputs": ["image"], "name": "a",
           "resize": {"filter": "LINEAR_ANTIALIAS", "shorter_side": 180}},
          {"name": "b", "transpose": {}},
          {"inputs": ["a", "b"], "name": "top", "concat": {"axis": 1}},
          {"inputs": ["b", "a"], "name": "bottom", "concat": {"axis": 1}},
          {"inputs": ["top", "bottom"], "concat": {"axis": 0}})"},
      {"Subtract", "white minus the picture", R"({"inputs": ["white", "image"], "subtract": {}})"},
      {"Conv2d", "edges, by Winograd F(2x2,3x3)",
       R"({"inputs": ["image"], "normalize": {}},
          {"name": "x", "reshape": {"shape": [1, 360, 360, 3]}},
          {"inputs": ["x", "weights"],
           "conv2d": {"algorithm": "WINOGRAD_2X2", "layout": "NHWC", "pads": [1, 1, 1, 1]}},
          {"reshape": {"shape": [360, 360, 3]}})"}};
}

Inputs InputsFor(const cv::Mat& image) {
  cv::Mat weights(std::vector<int>{3, 3, 3, 3}, CV_32F, cv::Scalar(0));
  const cv::Matx33f diagonal_edges(-2, -1, 0, -1, 0, 1, 0, 1, 2);
  for (int channel = 0; channel < 3; ++channel) {
    std::copy_n(diagonal_edges.val, 9, weights.ptr<float>(channel, channel));
  }
  return {{"image", image},
          {"white", cv::Mat(image.size(), image.type(), cv::Scalar::all(255))},
          {"weights", weights}};
}

void Write(cv::Mat& sheet, const std::string& text, cv::Point at, double size,
           const cv::Scalar& colour) {
  cv::putText(sheet, text, at, size < 0.6 ? cv::FONT_HERSHEY_SIMPLEX : cv::FONT_HERSHEY_DUPLEX,
              size, colour, size > 1 ? 2 : 1, cv::LINE_AA);
}

// A sunset over colour bars, unlike itself under any turn or mirror.
cv::Mat TestCard() {
  cv::Mat card(720, 900, CV_8UC3);
  for (int y = 0; y < card.rows; ++y) {
    const double t = std::min(y / 480.0, 1.0);
    card.row(y) = cv::Scalar(40, 50, 130) * (1 - t) + cv::Scalar(255, 140, 90) * t;
  }
  cv::circle(card, {550, 350}, 95, {255, 226, 140}, cv::FILLED, cv::LINE_AA);
  const std::vector<cv::Point> far = {{0, 470},   {170, 370}, {330, 290}, {520, 460},
                                      {700, 380}, {900, 480}, {900, 720}, {0, 720}};
  const std::vector<cv::Point> near = {{0, 520},   {220, 440}, {440, 540}, {650, 470},
                                       {900, 550}, {900, 720}, {0, 720}};
  cv::fillPoly(card, far, {104, 58, 120}, cv::LINE_AA);
  cv::fillPoly(card, near, {44, 36, 84}, cv::LINE_AA);
  const std::vector<cv::Scalar> bars = {{245, 245, 245}, {250, 210, 60}, {60, 205, 215},
                                        {70, 190, 110},  {215, 85, 190}, {230, 70, 70}};
  for (int i = 0; i < 6; ++i) card(cv::Rect(90 + 120 * i, 610, 120, 110)) = bars[i];
  cv::putText(card, "pixmill", {140, 160}, cv::FONT_HERSHEY_DUPLEX, 3.4, kInk, 8, cv::LINE_AA);
  return card;
}

// The middle square of the photo, or of the test card.
absl::StatusOr<cv::Mat> Square(const Client& client, const std::string& photo) {
  const std::string steps = R"({"resize": {"filter": "LINEAR_ANTIALIAS", "shorter_side": 360}},
                               {"crop": {"center": true, "width": 360, "height": 360}})";
  if (photo.empty()) return client.Run(absl::StrCat("[", steps, "]"), {{"card", TestCard()}});
  const auto file = pixmill::cli::ReadFile(photo);
  if (!file.ok()) return file.status();
  return client.Run(absl::StrCat(R"([{"decode": {}},)", steps, "]"),
                    {{"photo", pixmill::client::FileTensor(*file)}});
}

void Draw(cv::Mat& sheet, int index, const Panel& panel, const cv::Mat& pixels) {
  const cv::Point at(kGap + index % kColumns * (kSide + kGap),
                     kTitleHeight + index / kColumns * (kSide + kCaptionHeight + kGap));
  cv::convertScaleAbs(pixels, sheet(cv::Rect(at, cv::Size(kSide, kSide))));
  Write(sheet, panel.title, at + cv::Point(0, kSide + 28), 0.7, kInk);
  Write(sheet, panel.detail, at + cv::Point(0, kSide + 52), 0.52, kFaintInk);
  absl::PrintF("  %-18s %s\n", panel.title, panel.detail);
}

absl::Status Save(const Client& client, const cv::Mat& sheet, const std::string& path) {
  const auto png = client.Run(R"([{"encode": {"format": "PNG"}}])", {{"sheet", sheet}});
  if (!png.ok()) return png.status();
  return pixmill::cli::WriteFile(path, {png->ptr<char>(), png->total()});
}

absl::Status RunDemo(const Client& client, const std::string& photo, const std::string& output) {
  const auto info = client.Describe();
  if (!info.ok()) return info.status();
  const std::string device = info->devices().empty() ? "no device" : info->devices(0).name();
  absl::PrintF("Running on %s. The first run compiles each kernel.\n", device);

  cv::Mat sheet(kTitleHeight + 2 * (kSide + kCaptionHeight + kGap),
                kGap + kColumns * (kSide + kGap), CV_8UC3, kPaper);
  Write(sheet, "pixmill", {kGap, 54}, 1.3, kInk);
  Write(sheet, "OpenCL kernels on " + device, {kGap + 170, 54}, 0.58, kFaintInk);
  const auto image = Square(client, photo);
  if (!image.ok()) return image.status();
  Draw(sheet, 0, {"Resize, Crop", "the input, made square", ""}, *image);

  const Inputs inputs = InputsFor(*image);
  int index = 1;
  for (const Panel& panel : Panels()) {
    const auto pixels = client.Run(absl::StrCat("[", panel.steps, "]"), inputs);
    if (!pixels.ok()) return pixels.status();
    Draw(sheet, index++, panel, *pixels);
  }
  return Save(client, sheet, output);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    absl::FPrintF(stderr, "usage: pixmill-demo ADDRESS OUTPUT.png [PHOTO]\n");
    return 2;
  }
  const Client client(argv[1], {.timeout = std::chrono::minutes(5)});
  const absl::Status status = RunDemo(client, argc == 4 ? argv[3] : "", argv[2]);
  if (!status.ok()) {
    absl::FPrintF(stderr, "pixmill-demo: %s\n", status.message());
    return 1;
  }
  absl::PrintF("Wrote %s\n", argv[2]);
  return 0;
}
