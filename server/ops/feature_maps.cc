#include "server/ops/feature_maps.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"

namespace pixmill {
namespace {

constexpr int kPackedRunBytes = 16;
// A work-item then has a whole pixel of a photo.
constexpr int kUnpackedRun = 4;

bool HasPackedRuns(const View& view, int run) {
  const auto aligned = [&](int axis) {
    return view.shape[axis] == 1 || view.strides[axis] % run == 0;
  };
  return view.strides[3] == 1 && view.shape[3] % run == 0 && view.offset % run == 0 && aligned(0) &&
         aligned(1) && aligned(2);
}

}  // namespace

TensorDesc InFloats(const TensorDesc& input) {
  return {IsFloat(input.dtype) ? input.dtype : DataType::kFloat32, input.shape};
}

Status CheckFeatureMaps(const TensorDesc& desc) {
  RETURN_IF_ERROR(CheckComputedImage(desc));
  if (ImageShape(desc.shape).channels <= kLongestSide) return OkStatus();
  return OverLimit("inputs: ", ToString(desc.shape), " has over the fixed limit of ", kLongestSide,
                   " channels");
}

Shape AsFourAxes(Shape list, int64_t missing) {
  if (list.size() == 2) list.push_back(missing);
  if (list.size() == 3) list.insert(list.begin(), missing);
  return list;
}

View AsFourAxes(View image) {
  image.shape = AsFourAxes(image.shape, 1);
  image.strides = AsFourAxes(image.strides, 0);
  return image;
}

Producer RunProducer(const Shape& shape, std::function<void(PlanBuilder&, const Store&)> record) {
  const ImageShape image(shape);
  return {.record = std::move(record),
          .channel_axes = image.channel_axis < 0 ? 0 : 1U << image.channel_axis,
          .lane_axis = image.channels > kUnpackedRun ? image.channel_axis : image.column_axis,
          .reads_tensor = true};
}

RunTarget::RunTarget(const Store& store, View source, PixelProgram own)
    : output_(AsFourAxes(store.to)), source_(std::move(source)), program_(std::move(own)) {
  program_.Append(store.program);
  program_ = WithoutLastHalf(WithoutLastRounding(std::move(program_)), output_.dtype);
  const int packed_run = kPackedRunBytes / SizeOf(source_.dtype);
  packed_ = SizeOf(source_.dtype) == SizeOf(output_.dtype) && HasPackedRuns(source_, packed_run) &&
            HasPackedRuns(output_, packed_run);
  run_ = packed_ ? packed_run : kUnpackedRun;
  const Shape& shape = output_.shape;
  const int64_t runs = CeilDiv(shape[3], run_);
  params_ = {.output = LayoutOf(store.to),
             .runs = DivisorOf(runs),
             .width = DivisorOf(shape[2]),
             .height = DivisorOf(shape[1]),
             .items = ElementCount({shape[0], shape[1], shape[2], runs}),
             .channels = shape[3]};
}

void RunTarget::Record(PlanBuilder& builder, const char* kernel, std::vector<Option> options,
                       Row row, int64_t work) const {
  constexpr int64_t kPlacingAndStoring = 4;
  const DeviceTraits& traits = builder.traits();
  work = SaturatingAdd(work, kPlacingAndStoring + WorkOfSteps(program_, traits) +
                                 WorkOfConversion(output_.dtype, traits));
  row.groups = CeilDiv(params_.items, kChannelRunsGroup);
  row.group_work = SaturatingMultiply(work, int64_t{kChannelRunsGroup} * run_);
  options.insert(options.end(), {{"SRC", source_.dtype},
                                 {"DST", output_.dtype},
                                 {"WIDE", IsWide(params_.items)},
                                 {"V", run_},
                                 {"PACKED", packed_}});
  AddLaunchWithProgram(builder, kernel, kChannelRunsGroup, std::move(options), std::move(row),
                       program_, output_.dtype);
}

}  // namespace pixmill
