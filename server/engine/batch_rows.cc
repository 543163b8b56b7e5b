#include "server/engine/batch_rows.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/memory.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

std::vector<int64_t> Times(std::vector<int64_t> sizes, int count) {
  for (int64_t& size : sizes) size = SaturatingMultiply(size, count);
  return sizes;
}

void AddStats(const v1::RunStats& item, v1::RunStats& all) {
  if (all.device().empty()) {
    all.set_device(item.device());
    *all.mutable_kernels() = item.kernels();
  }
  all.set_batch_size(std::max(all.batch_size(), item.batch_size()));
  all.set_launches(std::max(all.launches(), item.launches()));
  all.set_queue_micros(std::max(all.queue_micros(), item.queue_micros()));
  all.set_kernel_micros(std::max(all.kernel_micros(), item.kernel_micros()));
  all.set_device_bytes(all.device_bytes() + item.device_bytes());
}

// Whether each tensor is an Encode's file, or one of several such.
std::vector<bool> FilesOf(const Graph& graph) {
  std::vector<bool> files(graph.input_count);
  const auto is_file = [&](int tensor) -> bool { return files[tensor]; };
  for (const Graph::Node& node : graph.nodes) {
    files.push_back(node.op->open_ended ||
                    (node.op->choose != nullptr && std::ranges::all_of(node.inputs, is_file)));
  }
  return files;
}

Status CheckInlineBytes(int64_t bytes, const Limits& limits) {
  if (bytes <= limits.max_response_bytes) return OkStatus();
  return OverLimit("the batch's outputs are over max-response-bytes (", limits.max_response_bytes,
                   "); send smaller batches");
}

}  // namespace

Status CheckRowsStack(int item, const TensorDesc& own, int other_item, const TensorDesc& others) {
  if (own == others) return OkStatus();
  const auto describe = [&](const TensorDesc& desc) {
    if (own.dtype != others.dtype) return ToString(desc);
    if (own.shape != others.shape) return ToString(desc.shape);
    const Quantization quantization = desc.quantization.value_or(Quantization{});
    return StrCat("scale ", quantization.scale, " with zero point ", quantization.zero_point);
  };
  return BadRequest("items ", std::min(item, other_item), " and ", std::max(item, other_item),
                    " give ", describe(item < other_item ? own : others), " and ",
                    describe(item < other_item ? others : own),
                    ", which do not stack; resize or crop them to one size, or send them apart, ",
                    "or see pad_to and join_rows");
}

Status CheckRoomForBatch(const OutputSpans& spans, const std::vector<int64_t>& needed,
                         const Limits& limits) {
  int64_t inline_bytes = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    if (!spans[i]) inline_bytes = SaturatingAdd(inline_bytes, needed[i]);
    if (!spans[i] || spans[i]->size >= needed[i]) continue;
    return InOutputSpan(i, NeedsRoom(needed, StrCat("size is ", spans[i]->size,
                                                    ", but the batch needs ", needed[i])));
  }
  return CheckInlineBytes(inline_bytes, limits);
}

BatchRows::BatchRows(const Graph& graph, OutputSpans spans, int items, const Limits& limits,
                     bool places_late)
    : graph_(graph),
      limits_(limits),
      spans_(std::move(spans)),
      items_(items),
      files_(FilesOf(graph)),
      places_late_(places_late),
      totals_(spans_.size()) {
  for (size_t i = 0; i < spans_.size(); ++i) places_late_ |= IsFile(i);
}

bool BatchRows::IsJoined(size_t output, const TensorDesc& row) const {
  return graph_.outputs[output].joined && !IsFile(output) && row.rank() > 0;
}

bool BatchRows::joins() const {
  return std::ranges::any_of(std::span(graph_.outputs).first(spans_.size()),
                             &Graph::Output::joined);
}

Status BatchRows::Expect(std::vector<std::vector<int64_t>> row_bytes) {
  if (places_late_) return OkStatus();
  expected_ = std::move(row_bytes);
  std::vector<int64_t> ends(spans_.size());
  for (const std::vector<int64_t>& bytes : expected_) {
    starts_.push_back(ends);
    std::ranges::transform(ends, bytes, ends.begin(), SaturatingAdd);
  }
  return CheckRoomForBatch(spans_, ends, limits_);
}

bool BatchRows::HasPlace(int item, const std::vector<int64_t>& row_bytes) const {
  return expected_.empty() ? row_bytes == row_bytes_ : row_bytes == expected_[item];
}

bool BatchRows::HaveRoomFor(const std::vector<int64_t>& row_bytes) const {
  return places_late_ || joins() || row_bytes == row_bytes_ ||
         CheckRoomForBatch(spans_, Times(row_bytes, items_), limits_).ok();
}

OutputSpans BatchRows::RowsOf(int item, const std::vector<int64_t>& row_bytes) {
  if (!row_bytes_ && !places_late_ && !joins() && HaveRoomFor(row_bytes)) row_bytes_ = row_bytes;
  OutputSpans rows(spans_.size());
  if (!HasPlace(item, row_bytes)) return rows;
  for (size_t i = 0; i < spans_.size(); ++i) {
    const int64_t start = starts_.empty() ? item * row_bytes[i] : starts_[item][i];
    if (spans_[i]) rows[i] = spans_[i]->Part(start, row_bytes[i]);
  }
  return rows;
}

Status BatchRows::CheckStacks(int item, const ItemResult& result) const {
  const auto& [other_item, other] = *results_.begin();
  for (size_t i = 0; i < spans_.size(); ++i) {
    if (IsFile(i)) continue;
    const TensorDesc& others = other.outputs[i].desc;
    TensorDesc own = result.outputs[i].desc;
    if (IsJoined(i, own) && IsJoined(i, others)) own.shape[0] = others.shape[0];
    if (own == others) continue;
    const Status status = CheckRowsStack(item, result.outputs[i].desc, other_item, others);
    const std::string& name = graph_.outputs[i].name;
    return name.empty() ? status : Within(StrCat("output ", Quote(name)), status);
  }
  return OkStatus();
}

Status BatchRows::Add(int item, ItemResult result) {
  if (result.report) inline_bytes_ += static_cast<int64_t>(result.report->ByteSizeLong());
  std::vector<int64_t> row_bytes;
  for (const Tensor& output : result.outputs) row_bytes.push_back(output.desc.bytes());
  const bool placed = HasPlace(item, row_bytes);
  if (!expected_.empty() && !placed) {
    return BadRequest("item ", item, " changed while the call was reading it");
  }
  for (size_t i = 0; i < spans_.size(); ++i) {
    totals_[i] += row_bytes[i];
    if (!spans_[i]) {
      inline_bytes_ += row_bytes[i];
    } else if (totals_[i] > spans_[i]->size) {
      // The call will fail. The other items run only to tell the client the size that it needs.
      result.outputs[i].host.reset();
      result.outputs[i].held.reset();
    } else if (!spans_[i]->on_device() && !placed) {
      waiting_bytes_ += row_bytes[i];
    }
  }
  if (!results_.empty()) {
    RETURN_IF_ERROR(CheckStacks(item, result));
  } else if (!places_late_ && !joins()) {
    RETURN_IF_ERROR(CheckRoomForBatch(spans_, Times(row_bytes, items_), limits_));
  }
  // Only the first row's kernels are reported.
  if (!results_.empty() && results_.begin()->first < item) *result.stats.mutable_kernels() = {};
  results_.emplace(item, std::move(result));
  return CheckInlineBytes(inline_bytes_, limits_);
}

std::vector<int64_t> BatchRows::RoomNeeded() const {
  std::vector<int64_t> needed = totals_;
  for (size_t i = 0; i < needed.size() && !results_.empty(); ++i) {
    if (IsFile(i) || graph_.outputs[i].joined) continue;
    needed[i] = needed[i] / std::ssize(results_) * items_;
  }
  return needed;
}

bool BatchRows::JoinMayBlock() const {
  for (size_t i = 0; i < spans_.size(); ++i) {
    if (!spans_[i]) continue;
    if (places_late_ || (joins() && expected_.empty())) return true;
    int64_t offset = 0;
    for (const auto& [item, result] : results_) {
      const Tensor& row = result.outputs[i];
      if (!IsInPlace(row, spans_[i]->Part(offset, row.desc.bytes()))) return true;
      offset += row.desc.bytes();
    }
  }
  return false;
}

void BatchRows::Describe(size_t output, v1::BatchOutput& message) const {
  v1::Tensor& tensor = *message.mutable_tensor();
  tensor.set_name(graph_.outputs[output].name);
  if (results_.empty()) return tensor.add_shape(0);
  TensorDesc desc = results_.begin()->second.outputs[output].desc;
  if (IsFile(output)) {
    desc.shape = {0};
    for (const auto& [item, result] : results_) {
      message.add_file_sizes(result.outputs[output].desc.bytes());
      desc.shape[0] += result.outputs[output].desc.bytes();
    }
  } else if (IsJoined(output, desc)) {
    desc.shape[0] = 0;
    for (const auto& [item, result] : results_) {
      message.add_row_counts(result.outputs[output].desc.shape[0]);
      desc.shape[0] += result.outputs[output].desc.shape[0];
    }
  } else {
    desc.shape.insert(desc.shape.begin(), std::ssize(results_));
  }
  pixmill::Describe(desc, tensor);
}

Status BatchRows::MoveDown(int item, size_t output, int64_t offset, const Fleet& fleet,
                           std::shared_ptr<DeviceBlock>& spare,
                           std::vector<BlockCopy>& copies) const {
  const Span& span = *spans_[output];
  Tensor row = results_.at(item).outputs[output];
  const int64_t bytes = row.desc.bytes();
  const int64_t distance = starts_.empty() ? 0 : starts_[item][output] - offset;
  if (span.on_device() && distance > 0 && distance < bytes &&
      IsInPlace(row, span.Part(offset + distance, bytes))) {
    if (spare == nullptr) {
      int64_t most = 0;
      for (const auto& each : expected_) most = std::max(most, std::ranges::max(each));
      const std::shared_ptr<DeviceWorker> worker = fleet.WorkerOf(*row.held);
      if (worker == nullptr) return DeviceLost();
      ASSIGN_OR_RETURN(spare, worker->Allocate(PaddedSize(most)));
    }
    copies.push_back({std::exchange(row.held, spare), spare, bytes});
  }
  Place(row, span.Part(offset, bytes), copies);
  return OkStatus();
}

StatusOr<BatchReply> BatchRows::Join(const google::protobuf::RepeatedPtrField<v1::Output>& wanted,
                                     const Fleet& fleet) {
  RETURN_IF_ERROR(CheckRoomForBatch(spans_, totals_, limits_));

  BatchReply reply;
  std::vector<BlockCopy> copies;
  std::shared_ptr<DeviceBlock> spare;
  for (size_t i = 0; i < spans_.size(); ++i) {
    v1::BatchOutput& message = *reply.message.add_outputs();
    Describe(i, message);
    std::vector<HostBytes>& pieces = reply.data.emplace_back();
    int64_t offset = 0;
    // In the items' order, so that a row moves down before a later one takes its place.
    for (const auto& [item, result] : results_) {
      const Tensor& row = result.outputs[i];
      if (spans_[i]) {
        RETURN_IF_ERROR(MoveDown(item, i, offset, fleet, spare, copies));
      } else {
        pieces.push_back(row.host.value_or(HostBytes()));
      }
      offset += row.desc.bytes();
    }
    if (!spans_[i]) continue;
    *message.mutable_tensor()->mutable_shared() = wanted[static_cast<int>(i)].shared();
    message.mutable_tensor()->mutable_shared()->set_size(totals_[i]);
  }
  if (!copies.empty()) {
    const std::shared_ptr<DeviceWorker> worker = fleet.WorkerOf(*copies.front().to);
    RETURN_IF_ERROR(worker != nullptr ? worker->Copy(std::move(copies)) : DeviceLost());
  }

  for (auto& [item, result] : results_) {
    AddStats(result.stats, *reply.message.mutable_stats());
    reply.batches += 1.0 / result.stats.batch_size();
    reply.placements.push_back(std::move(result.placements));
    if (result.report) *reply.message.add_reports() = *std::move(result.report);
  }
  return reply;
}

}  // namespace pixmill
