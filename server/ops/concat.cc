#include <algorithm>
#include <numeric>

#include "kernels/interleave.cl"
#include "server/base/checked.h"
#include "server/ops/operators.h"
#include "server/plan/motion.h"
#include "server/plan/records.h"
#include "server/plan/runs.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

int AxisOf(const v1::Concat& concat, int rank) {
  return concat.axis() < 0 ? concat.axis() + rank : concat.axis();
}

Shape Stacked(Shape shape, const v1::Concat& concat, int axis) {
  if (concat.stack()) shape.insert(shape.begin() + axis, 1);
  return shape;
}

StatusOr<TensorDesc> Infer(const v1::Step& step, std::span<const Argument> inputs,
                           const Limits& /*limits*/) {
  const v1::Concat& concat = step.concat();
  const TensorDesc& first = inputs[0].desc;
  const int rank = first.rank() + (concat.stack() ? 1 : 0);
  if (rank > kMaxRank) return BadRequest("stack would make more than ", kMaxRank, " axes");
  const int axis = AxisOf(concat, rank);
  if (axis < 0 || axis >= rank) {
    return BadRequest("axis ", concat.axis(), " is outside the output's ", rank, " axes");
  }
  TensorDesc output{first.dtype, Stacked(first.shape, concat, axis), first.quantization};
  output.shape[axis] = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorDesc& input = inputs[i].desc;
    bool fits = input.dtype == first.dtype && input.rank() == first.rank();
    if (fits) {
      Shape shape = Stacked(input.shape, concat, axis);
      shape[axis] = output.shape[axis] = SaturatingAdd(output.shape[axis], shape[axis]);
      fits = shape == output.shape;
    }
    if (!fits) {
      return BadRequest("inputs: number ", i, " is ", ToString(input), " and the first is ",
                        ToString(first), "; they must be equal in dtype and shape",
                        concat.stack() ? "" : StrCat(", but for axis ", axis));
    }
    if (input.quantization != first.quantization && !concat.has_quantization()) {
      return BadRequest("quantization is required, since that of inputs 0 and ", i, " differs");
    }
  }
  if (concat.has_quantization()) {
    ASSIGN_OR_RETURN(output.quantization, ParseQuantization(concat.quantization(), output.dtype));
  }
  return output;
}

// A few narrow inputs, such as channels, are interleaved record by record.
std::optional<Records> AsRecords(const std::vector<CopiedPiece>& pieces, const View& output,
                                 int axis) {
  std::vector<View> inputs;
  for (const CopiedPiece& piece : pieces) inputs.push_back(piece.input);
  std::optional<Records> records = FindInterleaving(inputs, output, axis);
  for (size_t i = 0; records && i < pieces.size(); ++i) {
    records->streams[i].requantization = pieces[i].requantization;
  }
  return records;
}

// Where the pieces' runs would scatter the stores over the output, copies them one after another
// and then interleaves them. Two passes, since one row of a launch cannot read so many buffers.
bool RecordInterleaving(PlanBuilder& builder, std::vector<CopiedPiece> pieces, const View& output,
                        int axis, bool requantize) {
  constexpr int64_t kFewestRecords = 64;
  const int element = SizeOf(output.dtype);
  const int64_t slice_bytes = output.strides[axis] * element;
  const int64_t record_bytes = output.shape[axis] * slice_bytes;
  const int64_t records = ElementCount(output.shape) * element / record_bytes;
  int64_t unit = 4;
  for (const CopiedPiece& piece : pieces)
    unit = std::gcd(unit, piece.input.shape[axis] * slice_bytes);
  const int64_t columns = record_bytes / unit;
  const int tile_bytes = builder.traits().Tuned("interleave.tile_bytes");
  const int64_t per_tile = tile_bytes / kSectorBytes / columns * (kSectorBytes / unit);
  if (pieces.size() <= kMaxStreams || record_bytes >= std::ssize(pieces) * kSectorBytes ||
      records < kFewestRecords || per_tile == 0) {
    return false;
  }

  const int64_t column_bytes = RoundUp(records * unit, kSectorBytes);
  // The copy must not be why a request is refused.
  const Limits& limits = builder.limits();
  const int64_t spare = limits.max_device_bytes > 0 ? limits.max_device_bytes / 4 : kTooLarge;
  if (columns * column_bytes > std::min(limits.max_tensor_bytes, spare)) return false;
  const View staged = builder.NewTensor(output.dtype, {columns * column_bytes / element});
  std::vector<InterleaveColumn> table;
  for (CopiedPiece& piece : pieces) {
    const auto first = static_cast<int>(table.size());
    const auto width = static_cast<int>(piece.input.shape[axis] * slice_bytes / unit);
    table.resize(first + width, {first, width});
    piece.output = {staged.buffer, staged.dtype, piece.input.shape, DenseStrides(piece.input.shape),
                    first * column_bytes / element};
  }
  RecordRuns(builder, pieces, requantize);
  const InterleaveParams params{records, column_bytes, DivisorOf(columns),
                                static_cast<int>(per_tile)};
  builder.AddLaunch(
      Kernel("interleave", builder.traits().Tuned("interleave.group"),
             {{"UNIT", unit}, {"TILE_BYTES", tile_bytes}}),
      WithGroupWork(
          int64_t{4} * tile_bytes / unit,
          MakeRow(CeilDiv(records, per_tile),
                  {Write(output), Read(staged), builder.Constant(std::move(table))}, params)));
  return true;
}

// Whether reading the view where it lies would break the output's runs into short ones.
bool IsFragmented(const View& input, const View& output) {
  constexpr int64_t kLongRun = 64;
  const auto run_bytes = [&](const View& from) {
    Loops loops = LoopsOver(from, output);
    return TakeContiguous(loops, SizeOf(from.dtype));
  };
  const View dense{nullptr, input.dtype, input.shape, DenseStrides(input.shape)};
  return run_bytes(input) < std::min(kLongRun, run_bytes(dense));
}

StatusOr<Value> Lower(const v1::Step& step, std::span<Value> inputs, const TensorDesc& desc,
                      PlanBuilder& builder) {
  const int axis = AxisOf(step.concat(), desc.rank());
  const View output = builder.NewTensor(desc.dtype, desc.shape);
  if (desc.elements() == 0) return Value(desc, output);

  const Quantization to = desc.quantization.value_or(Quantization{});
  bool requantize = false;
  std::vector<CopiedPiece> pieces;
  View place = output;
  for (Value& input : inputs) {
    if (input.desc().elements() == 0) continue;
    input.Strided(builder);
    input.Reshape(builder, Stacked(input.desc().shape, step.concat(), axis));
    place.shape = input.desc().shape;
    // A launch to put an input in order pays only while there are few.
    if (inputs.size() <= kMaxStreams && IsFragmented(input.Strided(builder), place))
      input.Dense(builder);
    const Quantization from = input.desc().quantization.value_or(Quantization{});
    requantize |= from != to;
    pieces.push_back({input.Strided(builder),
                      place,
                      {static_cast<float>(from.zero_point), from.scale,
                       static_cast<float>(to.zero_point), to.scale}});
    place.offset += place.shape[axis] * output.strides[axis];
  }
  if (std::optional<Records> records = AsRecords(pieces, output, axis)) {
    records->requantize = requantize;
    RecordRecords(builder, *records, output);
  } else if (!RecordInterleaving(builder, pieces, output, axis, requantize)) {
    RecordRuns(builder, pieces, requantize);
  }
  return Value(desc, output);
}

Motion MotionOf(const v1::Step& step, std::span<const Argument> inputs, const TensorDesc& output) {
  const int axis = AxisOf(step.concat(), output.rank());
  Motion motion = KeepingAxes(output.rank());
  if (step.concat().stack()) {
    motion.axes.erase(motion.axes.begin() + axis);
  } else if (inputs.size() > 1) {
    motion.axes[axis] = {};
  }
  motion.inputs = static_cast<int>(inputs.size());
  motion.refusal = "joins images side by side";
  return motion;
}

}  // namespace

Operator ConcatOperator() { return {.infer = Infer, .lower = Lower, .motion = MotionOf}; }

}  // namespace pixmill
