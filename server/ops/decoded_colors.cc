#include "server/ops/decoded_colors.h"

#include <algorithm>

#include "kernels/decoded_colors.cl"
#include "server/base/checked.h"
#include "server/plan/source_files.h"

namespace pixmill {
namespace {

// A whole number of steps for each 8-bit level, so that those come out as they do from UINT8.
constexpr int kDeepCurveEntries = 255 * 8 + 1;

std::vector<float> WithSrgbLevels(std::vector<float> curves) {
  static const auto kLevels = [] {
    std::array<float, kSrgbSteps + 1> levels{};
    for (int i = 0; i <= kSrgbSteps; ++i) {
      const double root = static_cast<double>(i) / int{kSrgbSteps};
      levels[i] = static_cast<float>(codec::SrgbLevelOf(root * root));
    }
    return levels;
  }();
  if (!curves.empty()) curves.insert(curves.end(), kLevels.begin(), kLevels.end());
  return curves;
}

StatusOr<bool> ConvertsToSrgb(const v1::Decode& decode, codec::Bytes file) {
  if (!decode.to_srgb() || !KeepsRgbProfile(decode)) return decode.to_srgb();
  ASSIGN_OR_RETURN(const codec::Metadata metadata, codec::ReadMetadata(file));
  return !codec::IsRgbProfile(metadata.profile);
}

}  // namespace

Status CheckColorFields(const v1::Decode& decode) {
  const auto& background = decode.background();
  const auto is_level = [](int level) { return level >= 0 && level <= 255; };
  if (!background.empty() &&
      (background.size() != 3 || !std::ranges::all_of(background, is_level))) {
    return BadRequest("background is red, green and blue, each from 0 to 255");
  }
  if (decode.keep_alpha() && !background.empty()) {
    return BadRequest("give keep_alpha or background, not both");
  }
  if (decode.keep_gamut() && !decode.to_srgb()) return BadRequest("keep_gamut needs to_srgb");
  if (decode.stored() && (decode.to_srgb() || decode.keep_alpha() || !background.empty())) {
    return BadRequest("stored cannot go with to_srgb, background or keep_alpha");
  }
  return OkStatus();
}

StatusOr<DecodedColors> DecodedColorsOf(const v1::Decode& decode, codec::Color color,
                                        DataType dtype, codec::Bytes file,
                                        const codec::ImageInfo& info) {
  using codec::Color;
  if (decode.keep_alpha() && info.has_alpha) {
    if (color == Color::kRgb) color = Color::kRgba;
    if (color == Color::kBgr) color = Color::kBgra;
  }
  DecodedColors colors{color, color, dtype};
  if (info.has_alpha && !decode.like_pillow())
    colors.background.assign(decode.background().begin(), decode.background().end());
  ASSIGN_OR_RETURN(const bool converts, ConvertsToSrgb(decode, file));
  if (converts) {
    // Eight bits of a wide or linear space would leave bands.
    const bool deep = dtype == DataType::kUint16 || info.depth > 8;
    ASSIGN_OR_RETURN(colors.profile,
                     codec::ReadColorProfile(file, info, deep ? kDeepCurveEntries : 256));
    if (deep && colors.profile.kind != codec::ColorProfile::Kind::kSrgb) {
      colors.source_dtype = DataType::kUint16;
    }
  }
  if (!colors.needs_launch()) return colors;
  const bool four =
      codec::ChannelsOf(color) == 4 || !colors.background.empty() || colors.through_tables();
  colors.source_color = four ? Color::kRgba : Color::kRgb;
  return colors;
}

void RecordWithColors(PlanBuilder& builder, const DecodedColors& colors, const DecodeTarget& target,
                      const std::function<void(const DecodeTarget&)>& decode) {
  if (!colors.needs_launch()) return decode(target);
  const View& result = target.pixels;
  const int lanes = codec::ChannelsOf(colors.source_color);
  const View source =
      builder.NewTensor(colors.source_dtype, {result.shape[0], result.shape[1], lanes});
  decode({target.file, target.window, source});

  DecodedColorsParams params{
      .pixels = result.shape[0] * result.shape[1],
      .curve_entries = static_cast<int>(colors.profile.curves.size() / 3),
      .flatten = colors.background.empty() ? 0 : 1,
      .blue_first = colors.color == codec::Color::kBgr || colors.color == codec::Color::kBgra};
  for (size_t c = 0; c < 3; ++c) std::ranges::copy(colors.profile.matrix[c], params.matrix[c]);
  for (size_t c = 0; c < colors.background.size(); ++c) {
    params.background[c] = colors.background[c] * (result.dtype == DataType::kUint16 ? 257 : 1);
  }
  const Operand curves = builder.Constant(WithSrgbLevels(colors.profile.curves));
  const int group = builder.traits().Tuned("decoded_colors.group");
  const int64_t group_pixels = int64_t{4} * group;
  builder.AddLaunch(Kernel("decoded_colors", group,
                           {{"SRC", source.dtype},
                            {"DST", result.dtype},
                            {"LANES", lanes},
                            {"DST_LANES", result.shape[2]}}),
                    WithGroupWork(group_pixels * (params.curve_entries > 0 ? 64 : 16),
                                  MakeRow(CeilDiv(params.pixels, group_pixels),
                                          {Write(result), Read(source), curves}, params)));
}

}  // namespace pixmill
