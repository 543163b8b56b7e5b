// Decode's to_srgb, background and keep_alpha. They lie between the decoder and the step's result,
// so they are recorded anew for each file, and files with unlike profiles still share a plan.
#pragma once

#include "pixmill/v1/ops.pb.h"
#include "server/codec/color_profile.h"
#include "server/plan/builder.h"

namespace pixmill {

struct DecodedColors {
  // The step's result.
  codec::Color color = codec::Color::kRgb;
  // What the decoder must give.
  codec::Color source_color = codec::Color::kRgb;
  DataType source_dtype = DataType::kUint8;
  codec::ColorProfile profile;
  // Empty, or red, green and blue from 0 to 255.
  std::vector<int> background;

  bool through_tables() const { return profile.kind == codec::ColorProfile::Kind::kTables; }
  // Otherwise the decoder's pixels are the result.
  bool needs_launch() const {
    return profile.kind != codec::ColorProfile::Kind::kSrgb || !background.empty();
  }
};

Status CheckColorFields(const v1::Decode& decode);

// `color` and `dtype` are those that the step names.
StatusOr<DecodedColors> DecodedColorsOf(const v1::Decode& decode, codec::Color color,
                                        DataType dtype, codec::Bytes file,
                                        const codec::ImageInfo& info);

// Calls `decode` with a target for the decoder, and then fills the step's own from that.
void RecordWithColors(PlanBuilder& builder, const DecodedColors& colors, const DecodeTarget& target,
                      const std::function<void(const DecodeTarget&)>& decode);

}  // namespace pixmill
