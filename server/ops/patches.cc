#include "kernels/patches.cl"

#include <algorithm>

#include "server/base/checked.h"
#include "server/ops/image.h"
#include "server/ops/operators.h"
#include "server/plan/axes.h"
#include "server/plan/element_work.h"
#include "server/plan/motion.h"

namespace pixmill {
namespace {

// One work-item stores all the repeats of its elements.
constexpr int kMostRepeats = 64;

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Patches& patches = step.patches();
  TensorDesc output = inputs[0].desc;
  RETURN_IF_ERROR(CheckComputedImage(output));
  const int64_t side = patches.size();
  if (side < 1) return BadRequest("size must be at least 1, not ", side);
  if (patches.merge() < 0) return BadRequest("merge must be at least 1, not ", patches.merge());
  if (patches.repeat() < 0 || patches.repeat() > kMostRepeats) {
    return BadRequest("repeat must be from 1 to ", kMostRepeats, ", not ", patches.repeat());
  }
  const ImageShape image(output.shape);
  const int64_t block = side * std::max(patches.merge(), 1);
  if (image.width % block != 0 || image.height % block != 0) {
    return BadRequest("the image is ", image.width, "x", image.height, ", but its sides must be ",
                      "multiples of size * merge, ", block, "; resize or pad it");
  }
  output.shape = {image.images * (image.width / side) * (image.height / side),
                  SaturatingMultiply(side * side * image.channels, std::max(patches.repeat(), 1))};
  return output;
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& desc,
                      PlanBuilder& builder) {
  const View output = builder.NewTensor(desc.dtype, desc.shape);
  if (desc.elements() == 0) return Value(desc, output);
  const v1::Patches& patches = step.patches();
  const ImageShape image(inputs[0].desc().shape);
  // So a resize stores bytes, and only this kernel the four times larger floats.
  const PixelProgram program = inputs[0].TakeProgram(image.channel_axis);
  const View& source = inputs[0].Strided(builder);
  const bool plain = program.empty() && source.dtype == desc.dtype;
  const DataType stored = plain ? BitExactType(desc.dtype) : desc.dtype;

  const int64_t side = patches.size();
  const int64_t merge = std::max(patches.merge(), 1);
  const int64_t repeat = std::max(patches.repeat(), 1);
  const int64_t run_channels = patches.planar() ? 1 : image.channels;
  const int64_t run = side * side * run_channels;
  const int lanes = run % 4 == 0 ? 4 : 1;
  const PatchesParams params{
      .source = LayoutOf(source),
      .chunks = desc.elements() / repeat / lanes,
      .repeat = repeat,
      .run_chunks = DivisorOf(run / lanes),
      .planes = DivisorOf(image.channels / run_channels),
      .merge = DivisorOf(merge),
      .blocks_across = DivisorOf(image.width / (side * merge)),
      .blocks_down = DivisorOf(image.height / (side * merge)),
      .run_channels = DivisorOf(run_channels),
      .side = DivisorOf(side),
  };
  const DeviceTraits& traits = builder.traits();
  const int group = traits.Tuned("patches.group");
  const int chunks = traits.Tuned("patches.chunks");
  const int64_t group_chunks = int64_t{group} * chunks;
  constexpr int64_t kFindingAChunk = 24;
  const int64_t element_work = 4 + repeat + WorkOfConversion(source.dtype, traits) +
                               WorkOfSteps(program, traits) + WorkOfConversion(stored, traits);
  Row row = MakeRow(CeilDiv(params.chunks, group_chunks), {Write(output), Read(source)}, params);
  row.group_work = group_chunks * (kFindingAChunk + lanes * element_work);
  AddLaunchWithProgram(builder, "patches", group,
                       {{"SRC", plain ? stored : source.dtype},
                        {"DST", stored},
                        {"WIDE", IsWide(params.chunks * lanes)},
                        {"V", lanes},
                        {"CHUNKS", chunks}},
                       std::move(row), program, stored);
  builder.BufferOf(output).writer_alignment = lanes * SizeOf(stored);
  return Value(desc, output);
}

Motion MotionOf(const v1::Step& /*step*/, std::span<const Argument> /*inputs*/,
                const TensorDesc& /*output*/) {
  return Untraceable("makes rows of an image's patches");
}

}  // namespace

Operator PatchesOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
