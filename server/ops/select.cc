#include <array>

#include "kernels/choose.cl"
#include "server/base/checked.h"
#include "server/base/stored_value.h"
#include "server/ops/convert.h"
#include "server/ops/operands.h"
#include "server/ops/operators.h"
#include "server/plan/elementwise.h"

namespace pixmill {
namespace {

StatusOr<TensorDesc> Infer(const v1::Step& /*step*/, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const TensorDesc& condition = inputs[0].desc;
  const TensorDesc& a = inputs[1].desc;
  const TensorDesc& b = inputs[2].desc;
  if (condition.dtype != DataType::kBool) {
    return BadRequest("inputs: the condition must be a BOOL, such as Compare gives, not ",
                      ToString(condition));
  }
  if (a.dtype != b.dtype) {
    RETURN_IF_ERROR(CheckConvertible(a.dtype));
    RETURN_IF_ERROR(CheckConvertible(b.dtype));
  }
  TensorDesc output{CommonType(a, b)};
  ASSIGN_OR_RETURN(output.shape, BroadcastShapes(a.shape, b.shape));
  ASSIGN_OR_RETURN(output.shape, BroadcastShapes(condition.shape, output.shape));
  if (IsFloat(output.dtype) || (!a.quantization && !b.quantization)) return output;
  const TensorDesc& kept = a.rank() == 0 && b.quantization ? b : a.quantization ? a : b;
  const TensorDesc& other = &kept == &a ? b : a;
  if (kept.dtype != output.dtype || (other.rank() > 0 && other.quantization != kept.quantization)) {
    return BadRequest("inputs: the quantization of the two values differs; convert one first");
  }
  output.quantization = kept.quantization;
  return output;
}

// What `output` stores for a value that is one number of the request, if a float holds that.
std::optional<float> AsNumber(const Value& value, const TensorDesc& output) {
  const auto constants = AsConstants(value, output.rank());
  if (!constants || constants->values.size() > 1 || !constants->exact || output.quantization ||
      SizeOf(output.dtype) > 4) {
    return std::nullopt;
  }
  std::array<uint8_t, sizeof(double)> stored{};
  StoreElement(output.dtype, constants->values[0], stored.data());
  return static_cast<float>(LoadElement(output.dtype, stored.data()));
}

int HowToRead(const Loops& loops, int element_bytes, int chunk) {
  if (loops.empty() || (loops.size() == 1 && loops[0].a_stride == 0)) return kReadOnce;
  const bool whole_chunks = loops.size() == 1 || loops.back().count % chunk == 0;
  return loops.back().a_stride == element_bytes && whole_chunks ? kReadInRows : kReadEach;
}

void RecordChoice(PlanBuilder& builder, std::array<View, kChooseInputs> inputs, View output) {
  if (SizeOf(output.dtype) > 4) {
    inputs[0].shape.push_back(2);
    inputs[0].strides.push_back(0);
  }
  for (View* view : {&inputs[1], &inputs[2], &output}) ViewAsUnits(*view);
  const int chunk = 16 / SizeOf(output.dtype);
  ChooseParams params{.elements = ElementCount(output.shape)};
  std::array<int, kChooseInputs> reads{};
  bool wide = false;
  int64_t element_work = 1;
  for (int i = 0; i < kChooseInputs; ++i) {
    const Loops loops = LoopsOver(inputs[i], inputs[i]);
    params.inputs[i] = AxesOf(loops);
    reads[i] = HowToRead(loops, SizeOf(inputs[i].dtype), chunk);
    wide |= NeedsWide(loops);
    element_work += CeilDiv(WorkOfGathering(loops), reads[i] == kReadEach ? 1 : chunk);
  }
  const int group = builder.traits().Tuned("choose.group");
  // A gather has loads enough under way.
  const int chunks =
      std::ranges::count(reads, kReadEach) > 0 ? 1 : builder.traits().Tuned("choose.chunks");
  const int64_t group_elements = int64_t{group} * chunks * chunk;
  builder.AddLaunch(
      Kernel("choose", group,
             {{"UNIT", output.dtype},
              {"V", chunk},
              {"CHUNKS", chunks},
              {"WIDE", wide},
              {"CONDITION", reads[0]},
              {"IF_TRUE", reads[1]},
              {"IF_FALSE", reads[2]}}),
      WithGroupWork(
          group_elements * element_work,
          MakeRow(CeilDiv(params.elements, group_elements),
                  {Write(output), Read(inputs[0]), Read(inputs[1]), Read(inputs[2])}, params)));
}

StatusOr<Value> Lower(const v1::Step& /*step*/, std::span<Value> inputs, const TensorDesc& output,
                      PlanBuilder& builder) {
  Value& condition = inputs[0];
  const std::optional<float> yes = AsNumber(inputs[1], output);
  const std::optional<float> no = AsNumber(inputs[2], output);
  if (yes && no && condition.desc().shape == output.shape) {
    condition.Apply(builder, {{{.op = kPixelCompare, .data = {*yes, *no, *yes, *yes}}}}, output);
    return std::move(condition);
  }
  std::array<View, kChooseInputs> views;
  for (int i = 0; i < kChooseInputs; ++i) {
    const TensorDesc typed{output.dtype, inputs[i].desc().shape, output.quantization};
    if (i > 0) inputs[i] = ConvertValue(builder, std::move(inputs[i]), typed);
    views[i] = BroadcastTo(output.shape, inputs[i].Strided(builder));
  }
  const View result = builder.NewTensor(output.dtype, output.shape);
  RecordChoice(builder, std::move(views), result);
  return Value(output, result);
}

}  // namespace

Operator SelectOperator() {
  return {.reads = Operator::Reads::kNumbers, .infer = Infer, .lower = Lower};
}

}  // namespace pixmill
