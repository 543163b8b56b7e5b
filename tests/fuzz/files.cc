// Files: images, the JPEG headers that the device's decoder trusts, .npy arrays and pipelines.
#include <cstring>
#include <filesystem>
#include <numeric>

#include "common/npy.h"
#include "server/base/checked.h"
#include "server/base/files.h"
#include "server/codec/baseline_jpeg.h"
#include "server/codec/encode.h"
#include "server/pipeline/definition.h"
#include "tests/fuzz/targets.h"
#include "tests/support/jpeg_reference.h"
#include "tests/support/sample_images.h"

namespace pixmill::fuzz {
namespace {

// As max-image-pixels does, but low enough for thousands of runs a second.
constexpr int64_t kMostPixels = 1 << 16;

std::span<const uint8_t> SpanOf(std::string_view bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

std::vector<std::string> AsStrings(const std::vector<samples::File>& files) {
  std::vector<std::string> strings;
  for (const samples::File& file : files) strings.emplace_back(file.begin(), file.end());
  return strings;
}

bool RunDecode(std::string_view bytes) {
  const StatusOr<codec::ImageInfo> info = codec::ReadInfo(SpanOf(bytes));
  if (!info.ok() || SaturatingMultiply(info->width, info->height) > kMostPixels) return false;
  const auto color = static_cast<codec::Color>(bytes.size() % 5);
  const DataType dtype = bytes.size() % 3 == 0 ? DataType::kUint16 : DataType::kUint8;
  const StatusOr<codec::Cost> cost = codec::DecodeCost(SpanOf(bytes), *info, color, dtype);
  if (!cost.ok()) return false;
  Require(cost->nanoseconds >= 0 && cost->bytes >= 0, "a cost is never negative");
  const int64_t size = info->width * info->height * codec::ChannelsOf(color) * SizeOf(dtype);
  std::vector<uint8_t> first(size, 0x00);
  std::vector<uint8_t> second(size, 0xff);
  if (!codec::Decode(SpanOf(bytes), color, dtype, first).ok()) return false;
  Require(codec::Decode(SpanOf(bytes), color, dtype, second).ok() && first == second,
          "every pixel comes from the file, and none from what was in memory");
  if (info->format != codec::Format::kJpeg) return true;
  const Rectangle row{info->width / 3, info->height / 2, (info->width + 1) / 2, 1};
  const int64_t pixel = std::ssize(first) / info->width / info->height;
  second.resize(row.width * pixel);
  Require(codec::DecodeJpegWindow(SpanOf(bytes), row, color, dtype, second).ok() &&
              std::equal(second.begin(), second.end(),
                         first.begin() + (row.top * info->width + row.left) * pixel),
          "a window has the whole image's pixels");
  return true;
}

std::vector<samples::File> BaselineFiles() {
  using samples::Jpeg;
  const samples::Image rgb = samples::Noise(3);
  return {Jpeg(rgb, {.subsample_x = 2, .subsample_y = 2, .quality = 20, .optimize = true}),
          Jpeg(rgb, {.restart_interval = 2, .exif = samples::Exif(6, true), .quality = 20}),
          Jpeg(samples::Noise(1), {.quality = 20})};
}

std::vector<std::string> DecodeSeeds() {
  using samples::Noise;
  std::vector<samples::File> files = BaselineFiles();
  files.insert(files.end(),
               {samples::Jpeg(Noise(3), {.scans = samples::JpegScans::kProgressive, .quality = 20}),
                samples::Jpeg(Noise(4), {.space = samples::JpegSpace::kYcck, .quality = 20}),
                samples::Png(Noise(4, 16), {.interlaced = true}),
                samples::Png(Noise(1, 2), {.palette = samples::File(12, 7)}),
                samples::LosslessWebp(Noise(4), samples::Exif(3, false)),
                samples::AnimatedWebp({Noise(3), Noise(3)}, 2), samples::Tiff({Noise(3)}),
                samples::Tiff({Noise(1, 4)}, {.photometric = 1, .compression = 32773}),
                samples::Tiff({Noise(3, 16)}, {.compression = 5, .tile_size = 16, .planar = true}),
                codec::Encode({codec::Format::kWebp, 50}, {DataType::kUint8, {9, 9, 3}},
                              samples::File(243, 9))
                    .value()});
  return AsStrings(files);
}

bool RunJpegHeader(std::string_view bytes) {
  const std::optional<codec::BaselineJpeg> header = codec::ReadBaselineJpeg(SpanOf(bytes));
  if (!header) return false;
  Require(header->scan_start > 0 && header->scan_bytes > 0 &&
              header->scan_start + header->scan_bytes <= std::ssize(bytes),
          "the scan lies in the file");
  for (const auto* tables : {&header->dc_tables, &header->ac_tables}) {
    for (const auto& table : *tables) {
      Require(std::accumulate(table.counts.begin(), table.counts.end(), 0) <= 256,
              "a table has at most 256 codes");
    }
  }
  // The planner has asked libjpeg first.
  const StatusOr<codec::ImageInfo> info = codec::ReadInfo(SpanOf(bytes));
  Require(!info.ok() || (info->width == header->width && info->height == header->height),
          "both decoders see one size");
  return true;
}

bool RunProgressiveJpeg(std::string_view bytes) {
  const samples::File file = samples::Padded({bytes.begin(), bytes.end()});
  const StatusOr<codec::ImageInfo> info = codec::ReadInfo(file);
  if (!info.ok() || SaturatingMultiply(info->width, info->height) > kMostPixels) return false;
  const auto [width, height] = std::pair(info->width, info->height);
  const Rectangle window{width / 3, height / 3, (width + 1) / 2, (height + 1) / 2};
  const auto decode = [&](const Rectangle& part, samples::File& pixels) {
    pixels.resize(part.width * part.height * 3);
    return codec::DecodeJpegWindow(file, part, codec::Color::kRgb, DataType::kUint8, pixels);
  };
  samples::File whole;
  samples::File part;
  const Status status = decode({0, 0, width, height}, whole);
  Require(decode(window, part) == status, "a window has the whole image's error");
  if (!status.ok()) return false;
  const samples::LibjpegResult wanted = samples::DecodeWithLibjpeg(file);
  // libjpeg makes no RGB of CMYK.
  if (wanted.message.find("color conversion") != std::string::npos) return false;
  Require(!wanted.refused && whole == wanted.pixels, "the pixels are libjpeg's");
  for (int64_t y = 0; y < window.height; ++y) {
    Require(
        std::memcmp(&part[y * window.width * 3],
                    &whole[((window.top + y) * width + window.left) * 3], window.width * 3) == 0,
        "a window has the whole image's pixels");
  }
  return true;
}

std::vector<std::string> ProgressiveSeeds() {
  std::mt19937 random(1);
  std::vector<samples::File> files = {
      samples::Jpeg(samples::Noise(3), {.scans = samples::JpegScans::kProgressive, .quality = 90})};
  for (const samples::File& file : BaselineFiles()) {
    for (const bool complete : {true, false}) {
      files.push_back(samples::WithRandomScans(file, complete, random));
    }
  }
  return AsStrings(files);
}

bool RunNpy(std::string_view bytes) {
  const auto tensor = ParseNpy(bytes);
  if (!tensor.ok()) return false;
  const auto again = ParseNpy(FormatNpy(*tensor).value_or(""));
  Require(again.ok() && again->SerializeAsString() == tensor->SerializeAsString(),
          "what is read can be written and read again");
  return true;
}

std::vector<std::string> NpySeeds() {
  const auto file = [](const std::string& header, int bytes) {
    return StrCat("\x93NUMPY\x01", std::string{0, static_cast<char>(header.size()), 0}, header,
                  std::string(bytes, 'x'));
  };
  return {file("{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }\n", 6),
          file("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 1, 3), }\n", 24),
          file("{'shape': (), 'descr': '<i2', 'fortran_order': False}\n", 2)};
}

bool RunPipeline(std::string_view bytes) {
  const Status status = ParsePipeline("p.json", bytes).status();
  Require(status.ok() || status.message().substr(0, 6) == "p.json", "an error names the file");
  return status.ok();
}

std::vector<std::string> PipelineSeeds() {
  std::map<std::string, std::string> by_name;
  for (const auto& entry : std::filesystem::directory_iterator(PIXMILL_PIPELINES)) {
    if (entry.path().extension() == ".json") by_name[entry.path()] = ReadFile(entry).value();
  }
  std::vector<std::string> seeds;
  for (const auto& [name, text] : by_name) seeds.push_back(text);
  return seeds;
}

}  // namespace

Targets FileTargets() {
  return {{"decode", {RunDecode, DecodeSeeds}},
          {"jpeg_header", {RunJpegHeader, [] { return AsStrings(BaselineFiles()); }}},
          {"jpeg_progressive", {RunProgressiveJpeg, ProgressiveSeeds}},
          {"npy", {RunNpy, NpySeeds}},
          {"pipeline", {RunPipeline, PipelineSeeds}}};
}

}  // namespace pixmill::fuzz
