// Checks on what the codec makes of a file.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "server/codec/codec.h"
#include "tests/support/sample_images.h"

namespace pixmill::samples {

// Decodes to an odd address between guard bytes, which must survive.
inline StatusOr<std::vector<int>> Decoded(const File& file, codec::Color color = codec::Color::kRgb,
                                          DataType dtype = DataType::kUint8) {
  ASSIGN_OR_RETURN(const codec::ImageInfo info, codec::ReadInfo(file));
  constexpr uint8_t kGuard = 0xa5;
  const size_t size = info.width * info.height * ChannelsOf(color) * SizeOf(dtype);
  File memory(size + 2, kGuard);
  const Status status = codec::Decode(file, color, dtype, {&memory[1], size});
  EXPECT_TRUE(memory.front() == kGuard && memory.back() == kGuard);
  RETURN_IF_ERROR(status);
  if (dtype == DataType::kUint8) return std::vector<int>(&memory[1], &memory[size + 1]);
  std::vector<uint16_t> wide(size / 2);
  std::memcpy(wide.data(), &memory[1], size);
  return std::vector<int>(wide.begin(), wide.end());
}

// What the contract makes of a grey, grey and alpha, RGB or RGBA image, from 0 to 1.
inline std::vector<double> Converted(const Image& image, codec::Color color) {
  using codec::Color;
  std::vector<double> out;
  for (size_t i = 0; i < image.values.size(); i += image.channels) {
    const auto at = [&](int c) { return image.values[i + c] / ((1 << image.bits) - 1.0); };
    const int step = image.channels >= 3 ? 1 : 0;
    if (color == Color::kGray) {
      out.push_back(0.299 * at(0) + 0.587 * at(step) + 0.114 * at(2 * step));
      continue;
    }
    const bool blue_first = color == Color::kBgr || color == Color::kBgra;
    for (int c = 0; c < 3; ++c) out.push_back(at((blue_first ? 2 - c : c) * step));
    if (ChannelsOf(color) == 4) out.push_back(image.channels % 2 == 0 ? at(image.channels - 1) : 1);
  }
  return out;
}

// In every colour and type, to the nearest value. `slack` is in 255ths.
inline testing::AssertionResult DecodesTo(const File& file, const Image& image, double slack = 0) {
  using codec::Color;
  for (const Color color : {Color::kGray, Color::kRgb, Color::kBgr, Color::kRgba, Color::kBgra}) {
    const std::vector<double> want = Converted(image, color);
    for (const DataType dtype : {DataType::kUint8, DataType::kUint16}) {
      const auto got = Decoded(file, color, dtype);
      if (!got.ok()) return testing::AssertionFailure() << got.status();
      if (got->size() != want.size()) return testing::AssertionFailure() << "the sizes differ";
      const auto full = static_cast<double>(HighestOf(dtype));
      // Luma is in fixed point, and is taken of colours already rounded to 16 bits.
      const double luma_slack = dtype == DataType::kUint8 ? 0.01 : 0.5;
      const double limit = 0.5 + slack * full / 255 + (color == Color::kGray ? luma_slack : 0);
      for (size_t i = 0; i < want.size(); ++i) {
        if (std::abs((*got)[i] - want[i] * full) <= limit) continue;
        return testing::AssertionFailure()
               << "value " << i << " of colour " << static_cast<int>(color) << " as "
               << NameOf(dtype) << " is " << (*got)[i] << ", not " << want[i] * full;
      }
    }
  }
  return testing::AssertionSuccess();
}

// As a bad image, with `cause` in the message and nothing on stderr.
inline testing::AssertionResult IsRefused(const File& file, const std::string& cause = "") {
  testing::internal::CaptureStderr();
  const Status status = Decoded(file).status();
  const std::string printed = testing::internal::GetCapturedStderr();
  if (ReasonOf(status) == Reason::kBadImage && printed.empty() &&
      std::string(status.message()).find(cause) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << file.size() << " bytes gave " << status << " " << printed;
}

}  // namespace pixmill::samples
