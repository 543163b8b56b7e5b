#include "server/ops/stencil.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "kernels/stencil_separable.cl"
#include "server/base/checked.h"

namespace pixmill {
namespace {

// The sides that kernels/stencil_separable.cl is compiled for.
constexpr int kUsualTaps = 25;
constexpr int kMostTaps = 65;
constexpr int kChunkBytes = 16;

// One launch, of whichever kernel.
struct Pass {
  Stencil stencil;
  View source;
  // What a blend reads.
  View originals;
  DataType own = DataType::kUint8;
  std::vector<uint8_t> border_value;
  // All but the store.
  StencilParams params{};

  void Record(PlanBuilder& builder, const ImageTarget& target, const char* kernel, int group,
              std::vector<Option> options, std::vector<float> weights) const {
    StencilParams whole = params;
    whole.store = target.params();
    options.insert(options.end(), {{"SRC", source.dtype},
                                   {"FOLD", stencil.fold},
                                   {"HALF_UP", stencil.rounds_half_up},
                                   {"BLEND", stencil.blend}});
    target.Record(
        builder, kernel, group, std::move(options),
        {Read(source), builder.Constant(std::move(weights)), builder.Constant(border_value),
         stencil.blend != kBlendNone ? Read(originals) : Operand{}},
        whole);
  }
};

// How much of kernels/lib/halo_tile.h's local memory a pass needs.
class HaloTile {
 public:
  HaloTile(const Pass& pass, const Store& store, const DeviceTraits& traits, int side)
      : channels_(static_cast<int>(ImageShape(pass.source.shape).channels)),
        source_bytes_(channels_ * SizeOf(pass.source.dtype)),
        result_bytes_(channels_ * SizeOf(pass.own)),
        side_(side),
        whole_rows_(store.program.empty() && store.to.dtype == pass.own && HasPackedRows(store.to)),
        staged_(!whole_rows_ && SizeOf(store.to.dtype) == 1),
        traits_(&traits) {}

  int channels() const { return channels_; }
  Option WholeRows() const { return {"WHOLE_ROWS", whole_rows_}; }

  int PreferredHeight() const {
    const unsigned rows = traits_->Tuned("stencil.tile_bytes") / (kTileWidth * result_bytes_);
    return std::clamp(static_cast<int>(std::bit_floor(rows)), 16, 64);
  }

  bool Fits(int height, bool boxed, int further_chunks = 0) const {
    // For alignment, and what a driver keeps there.
    constexpr int kSpareBytes = 256;
    const int halo_rows = height + side_ - 1;
    const int chunks = further_chunks + height * ROW_CHUNKS(kTileWidth, result_bytes_) +
                       (staged_ ? height * ROW_CHUNKS(kTileWidth, 3) : 0) +
                       (boxed ? halo_rows * HALO_CHUNKS(side_, source_bytes_) : 0);
    return kChunkBytes * chunks + 4 * halo_rows + kSpareBytes <=
           std::min<int64_t>(traits_->local_bytes, traits_->Tuned("stencil.local_kib") << 10);
  }

 private:
  int channels_;
  int source_bytes_;
  int result_bytes_;
  int side_;
  bool whole_rows_;
  bool staged_;
  const DeviceTraits* traits_;
};

void RecordSeparable(PlanBuilder& builder, const Pass& pass, const Store& store) {
  const DeviceTraits& traits = builder.traits();
  const Stencil& stencil = pass.stencil;
  int taps = kMostTaps;
  for (const int room : {kUsualTaps, traits.Tuned("separable.taps")}) {
    if (std::max(stencil.width, stencil.height) <= room) taps = room;
  }
  const HaloTile tile(pass, store, traits, taps);
  const bool boxed =
      traits.Tuned("separable.boxed") != 0 && taps <= kUsualTaps && FitsSourceBox(pass.source);
  int height = tile.PreferredHeight();
  // One channel's rows are too short to keep a work-group busy.
  int band = std::min(traits.Tuned("separable.band") * (tile.channels() == 1 ? 2 : 1), height);
  while (height > 8 && !tile.Fits(height, boxed, band * BAND_ROW_CHUNKS(taps, tile.channels()))) {
    height /= 2;
    band = std::min(band, height);
  }

  std::vector<float> weights;
  if (stencil.fold == kFoldSum) {
    weights.resize(size_t{2} * (taps + 3));
    const auto column = stencil.weights.begin() + stencil.width;
    std::copy(stencil.weights.begin(), column, &weights[3]);
    std::copy(column, stencil.weights.end(), &weights[taps + 6]);
  }
  const int span = traits.Tuned("separable.span");
  ImageTarget target(store, pass.own, height);
  // The first pass takes the halo's columns too, and the second whole spans. However narrow, a row
  // also pays for the taps that the kernel has room for, and its part of a band's two barriers.
  const int group = traits.Tuned("separable.group");
  const int meeting = 4 * group / band;
  const int64_t columns = std::min<int>(target.params().window.width, kTileWidth);
  target.set_taps(CeilDiv((columns + stencil.width - 1) * (stencil.height + 1) +
                              RoundUp(columns, span) * stencil.width + taps + meeting,
                          columns),
                  pass.source.dtype);
  target.set_rows_at_once(band);
  pass.Record(builder, target, "stencil_separable", group,
              {tile.WholeRows(),
               {"MOST_TAPS", taps},
               {"BAND", band},
               {"SPAN", span},
               {"BOXED", boxed},
               BytesInPtx(traits)},
              std::move(weights));
}

void RecordSmallMedian(PlanBuilder& builder, const Pass& pass, const Store& store) {
  const int side = pass.stencil.width;
  const HaloTile tile(pass, store, builder.traits(), side);
  int height = tile.PreferredHeight();
  while (height > 8 && !tile.Fits(height, true)) height /= 2;
  ImageTarget target(store, pass.own, height);
  target.set_taps(side == 3 ? 12 : 48, DataType::kUint8);
  target.set_rows_at_once(side + 1);
  pass.Record(builder, target, "stencil_median", kTileWidth * std::max(tile.channels(), 2),
              {tile.WholeRows(), {"SIDE", side}}, {});
}

void RecordAnyWindow(PlanBuilder& builder, const Pass& pass, const Store& store) {
  const Stencil& stencil = pass.stencil;
  // A tile of bytes with its halo fits in this much local memory up to a side of 23.
  constexpr int kBoxWords = 5120;
  const DeviceTraits& traits = builder.traits();
  int height = 32;
  int group = kImageGroup;
  int64_t work_per_tap = 1;
  if (stencil.fold == kFoldBilateral) {
    height = traits.Tuned("bilateral.tile_height");
    group = traits.Tuned("bilateral.group");
    work_per_tap = traits.gpu ? 1 : 3;
  } else if (stencil.fold == kFoldMedian) {
    height = 16;
    // A count for each bit.
    work_per_tap = IsFloat(pass.own) ? 32 : 8 * SizeOf(pass.own);
  }
  ImageTarget target(store, pass.own, height);
  target.set_taps(work_per_tap * stencil.width * stencil.height, pass.source.dtype);
  target.set_rows_at_once(height / (group / kTileWidth));
  // As PlaceBox() lays it out at worst.
  const int quads = (kTileWidth + stencil.width + 5) / 4;
  const bool boxed = FitsSourceBox(pass.source) && quads <= group &&
                     4 * (quads | 1) * (height + stencil.height - 1) <= kBoxWords;
  pass.Record(builder, target, "stencil", group,
              {{"BOX_WORDS", boxed ? kBoxWords : 0}, BytesInPtx(traits)}, stencil.weights);
}

bool HasWholePixels(const TensorDesc& image) { return ImageShape(image.shape).channels <= 4; }

bool FitsSeparableKernel(const Stencil& stencil, const TensorDesc& image) {
  return std::max(stencil.width, stencil.height) <= kMostTaps && HasWholePixels(image);
}

StatusOr<Value> InOneLaunch(PlanBuilder& builder, Value& image, Stencil stencil,
                            const View& originals, const TensorDesc& output) {
  const Quantization from = image.desc().quantization.value_or(Quantization{});
  const Quantization to = output.quantization.value_or(Quantization{});
  auto* record = stencil.separable ? RecordSeparable : RecordAnyWindow;
  Pass pass{.source = image.Strided(builder), .originals = originals, .own = output.dtype};
  if (stencil.fold == kFoldMedian && stencil.width <= 5 && HasWholePixels(output)) {
    record = RecordSmallMedian;
    if (!HasPackedRows(pass.source)) pass.source = image.Dense(builder);
  }
  ASSIGN_OR_RETURN(pass.border_value, StoredPixel(builder, {}, image.desc()));
  pass.params = {
      .source = LayoutOf(pass.source),
      .border = stencil.border != 0 ? stencil.border : v1::Sampling::REFLECT_101,
      .width = stencil.width,
      .height = stencil.height,
      .source_zero = static_cast<float>(from.zero_point),
      .scale = static_cast<float>(stencil.scale * (from.scale / to.scale)),
      .output_zero = static_cast<float>(to.zero_point),
      .falloff = stencil.falloff,
      .level = stencil.level,
      .above = stencil.above,
      .below = stencil.below,
      .originals = stencil.blend != kBlendNone ? LayoutOf(originals) : ImageLayout{},
  };
  pass.stencil = std::move(stencil);
  return ImageValue(output,
                    [record, pass = std::move(pass)](PlanBuilder& builder, const Store& store) {
                      record(builder, pass, store);
                    });
}

// The same window with a weight for each tap.
Stencil Joined(Stencil stencil) {
  std::vector<float> weights(static_cast<size_t>(stencil.width) * stencil.height, 1);
  for (size_t i = 0; stencil.fold == kFoldSum && i < weights.size(); ++i) {
    weights[i] =
        stencil.weights[i % stencil.width] * stencil.weights[stencil.width + i / stencil.width];
  }
  stencil.weights = std::move(weights);
  stencil.separable = false;
  return stencil;
}

}  // namespace

StatusOr<Value> ApplyStencil(PlanBuilder& builder, Value& image, Stencil stencil,
                             const TensorDesc& output) {
  const View originals = stencil.blend != kBlendNone ? image.Strided(builder) : View{};
  if (!stencil.separable || FitsSeparableKernel(stencil, output)) {
    return InOneLaunch(builder, image, std::move(stencil), originals, output);
  }
  if (IsOneLaunchIfSeparable(stencil, output)) {
    return InOneLaunch(builder, image, Joined(std::move(stencil)), originals, output);
  }

  // In one launch the work would grow with the square of the side.
  Stencil across{stencil.fold, stencil.width, 1, true, {}, stencil.border};
  TensorDesc between = image.desc();
  if (stencil.fold == kFoldSum) {
    const auto column = stencil.weights.begin() + stencil.width;
    across.weights.assign(stencil.weights.begin(), column);
    across.weights.push_back(1);
    stencil.weights.erase(stencil.weights.begin() + 1, column);
    stencil.weights[0] = 1;
    between = {DataType::kFloat32, output.shape};
  }
  stencil.width = 1;
  ASSIGN_OR_RETURN(Value rows, InOneLaunch(builder, image, Joined(std::move(across)), {}, between));
  return InOneLaunch(builder, rows, Joined(std::move(stencil)), originals, output);
}

bool IsOneLaunchIfSeparable(const Stencil& stencil, const TensorDesc& image) {
  const auto [shorter, longer] = std::minmax({stencil.width, stencil.height});
  return FitsSeparableKernel(stencil, image) || shorter == 1 || longer <= 3;
}

Status CheckWindowSide(const char* field, int side, int longest) {
  if (side < 1) return BadRequest(field, " must be positive, not ", side);
  if (side <= longest) return OkStatus();
  return OverLimit(field, " is ", side, ", over the fixed limit of ", longest);
}

Status CheckOddWindowSide(const char* field, int side, int longest) {
  if (side < 1 || side % 2 == 0) return BadRequest(field, " must be odd and positive, not ", side);
  return CheckWindowSide(field, side, longest);
}

Status CheckFitsFloat(const char* field, double value) {
  if (std::abs(value) <= FLT_MAX) return OkStatus();
  return BadRequest(field, " must be finite and fit FLOAT32, not ", value);
}

}  // namespace pixmill
