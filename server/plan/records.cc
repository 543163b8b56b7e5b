#include "server/plan/records.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "server/base/checked.h"

namespace pixmill {
namespace {

// Shorter lines leave most of a work-group idle.
constexpr int64_t kFewestRecords = 16;

// The source offset of each output byte within the loops.
std::vector<int64_t> ByteOffsets(const Loops& loops, int element_bytes) {
  std::vector<int64_t> offsets = {0};
  const auto nest = [&](const Loop& loop) {
    std::vector<int64_t> nested;
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < loop.count; ++i) nested.push_back(outer + i * loop.a_stride);
    }
    offsets = std::move(nested);
  };
  for (const Loop& loop : loops) nest(loop);
  nest({element_bytes, 1});
  return offsets;
}

// Bytes that lie within one pitch of each other share a stream.
bool AssignStreams(const std::vector<int64_t>& offsets, const Operand& start, int64_t pitch,
                   Records& records) {
  std::vector<int64_t> sorted = offsets;
  std::ranges::sort(sorted);
  std::vector<int64_t> starts;
  for (const int64_t offset : sorted) {
    if (starts.empty() || offset - starts.back() >= std::abs(pitch)) {
      starts.push_back(offset);
      records.streams.push_back({{start.buffer, start.offset + offset}, pitch});
    }
    records.streams.back().span = offset - starts.back() + 1;
  }
  for (const int64_t offset : offsets) {
    const auto stream = std::ranges::upper_bound(starts, offset) - starts.begin() - 1;
    records.sources.push_back({static_cast<int>(stream), offset - starts[stream]});
  }
  return starts.size() <= kMaxStreams;
}

}  // namespace

std::optional<Records> FindRecords(const View& source, const View& output) {
  Loops outer = LoopsOver(source, output);
  Loops record;
  while (!outer.empty() && outer.back().count < kFewestRecords) {
    record.insert(record.begin(), outer.back());
    outer.pop_back();
  }
  if (outer.empty()) return std::nullopt;
  const Loop along = outer.back();
  outer.pop_back();
  const int element = SizeOf(source.dtype);
  const int64_t pitch = std::abs(along.a_stride);
  const bool contiguous = record.empty() && along.a_stride == element;
  if (contiguous || pitch < element || pitch % element != 0 || pitch > kMaxRecordBytes) {
    return std::nullopt;
  }

  Records records{.count = along.count};
  // An outer loop that stays inside a source record makes planes.
  const auto planes = std::ranges::find_if(
      outer, [&](const Loop& loop) { return std::abs(loop.a_stride) * loop.count <= pitch; });
  if (planes != outer.end()) {
    records.planes = planes->count;
    records.plane_stride = planes->b_stride;
    record.insert(record.begin(), *planes);
    outer.erase(planes);
  }
  records.lines = outer;
  if (outer.size() > kLineLoops || TurnsOf(record) > kMaxRecordBytes / element ||
      !AssignStreams(ByteOffsets(record, element), Read(source), along.a_stride, records)) {
    return std::nullopt;
  }
  for (Records::Stream& stream : records.streams) {
    for (const Loop& line : outer) stream.line_strides.push_back(line.a_stride);
  }
  return records;
}

std::optional<Records> FindInterleaving(std::span<const View> inputs, const View& output,
                                        int axis) {
  const int element = SizeOf(output.dtype);
  if (inputs.size() > kMaxStreams ||
      output.strides[axis] * output.shape[axis] > kMaxRecordBytes / element) {
    return std::nullopt;
  }
  // The axes before `axis`, innermost first, merged where every input allows.
  std::vector<int> axes;
  std::vector<int64_t> counts;
  for (int outer = axis - 1; outer >= 0; --outer) {
    if (output.shape[outer] == 1) continue;
    if (!axes.empty() && std::ranges::all_of(inputs, [&](const View& input) {
          return input.strides[outer] == input.strides[axes.back()] * counts.back();
        })) {
      counts.back() *= output.shape[outer];
    } else {
      axes.push_back(outer);
      counts.push_back(output.shape[outer]);
    }
  }
  if (axes.size() > 1 + kLineLoops) return std::nullopt;

  Records records{.count = axes.empty() ? 1 : counts[0]};
  for (size_t i = axes.size(); i-- > 1;) {
    records.lines.push_back({counts[i], 0, output.strides[axes[i]] * element});
  }
  for (const View& input : inputs) {
    Loops record;
    for (size_t i = axis; i < input.shape.size(); ++i)
      record.push_back({input.shape[i], input.strides[i] * element});
    const std::vector<int64_t> offsets = ByteOffsets(record, element);
    const auto [lowest, highest] = std::ranges::minmax(offsets);
    Records::Stream stream{.operand = Read(input), .span = highest - lowest + 1};
    stream.operand.offset += lowest;
    stream.pitch = axes.empty() ? stream.span : input.strides[axes[0]] * element;
    if (stream.span > std::abs(stream.pitch) || std::abs(stream.pitch) > kMaxRecordBytes)
      return std::nullopt;
    for (size_t i = axes.size(); i-- > 1;)
      stream.line_strides.push_back(input.strides[axes[i]] * element);
    for (const int64_t offset : offsets) {
      records.sources.push_back({static_cast<int>(records.streams.size()), offset - lowest});
    }
    records.streams.push_back(stream);
  }
  return records;
}

void RecordRecords(PlanBuilder& builder, const Records& records, const View& output) {
  int64_t pitches = 0;
  for (const Records::Stream& stream : records.streams) pitches += std::abs(stream.pitch);
  // A stream may start and end inside a chunk.
  const int64_t spare_bytes = 32 * std::ssize(records.streams);
  int group = builder.traits().Tuned("records.group");
  int tile_bytes = builder.traits().Tuned("records.tile_bytes");
  // A tile has one line at most, so short lines take smaller ones.
  if (records.count * pitches + spare_bytes <= tile_bytes / 2) {
    group /= 2;
    tile_bytes /= 2;
  }
  const int width = static_cast<int>(std::ssize(records.sources) / records.planes);
  // Writers span whole records, and if they can, whole 32-byte sectors of memory too.
  const int period = width / std::gcd(width, 4);
  const int unit = std::lcm(period, 8) <= group ? std::lcm(period, 8) : period;
  const int writers = group / unit * unit;
  const int advance = 4 * writers / width;

  auto per_tile = static_cast<int>((tile_bytes - spare_bytes) / pitches);
  per_tile -= per_tile % (per_tile >= advance ? advance : 4);

  RecordsParams params{
      .inner_lines = DivisorOf(records.lines.empty() ? 1 : records.lines.back().count),
      .records = records.count,
      .plane_stride = records.plane_stride,
      .tiles = DivisorOf(CeilDiv(records.count, per_tile)),
      .width = DivisorOf(width),
      .per_tile = per_tile,
      .planes = static_cast<int>(records.planes),
      .writers = writers,
      .advance = advance,
  };
  for (size_t i = 0; i < records.lines.size(); ++i)
    params.line_strides[i] = records.lines.rbegin()[i].b_stride;
  int chunk = 0;
  for (size_t i = 0; i < records.streams.size(); ++i) {
    const Records::Stream& stream = records.streams[i];
    params.streams[i] = {.pitch = static_cast<int>(stream.pitch),
                         .span = static_cast<int>(stream.span),
                         .first_chunk = chunk,
                         .requantization = stream.requantization};
    std::ranges::reverse_copy(stream.line_strides, params.streams[i].line_strides);
    chunk += static_cast<int>(CeilDiv(per_tile * std::abs(stream.pitch), 16)) + 1;
  }
  for (size_t i = 0; i < records.sources.size(); ++i) {
    params.stream_of[i] = static_cast<uchar>(records.sources[i].stream);
    params.offset_of[i] = static_cast<uchar>(records.sources[i].offset);
  }
  Row row = MakeRow(params.tiles.size * TurnsOf(records.lines), {Write(output)}, params);
  for (const Records::Stream& stream : records.streams) row.operands.push_back(stream.operand);
  builder.AddLaunch(
      Kernel("records", group,
             {{"STREAMS", records.streams.size()},
              {"UNIT", std::min(SizeOf(output.dtype), 4)},
              {"TILE_BYTES", tile_bytes},
              {"REQUANTIZE", records.requantize ? static_cast<int>(output.dtype) : 0}}),
      std::move(row));
}

}  // namespace pixmill
