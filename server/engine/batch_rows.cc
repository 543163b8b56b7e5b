#include "server/engine/batch_rows.h"

#include <algorithm>

#include "server/base/checked.h"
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

}  // namespace

BatchRows::BatchRows(const Graph& graph, OutputSpans spans, int items, const Limits& limits)
    : graph_(graph),
      limits_(limits),
      spans_(std::move(spans)),
      items_(items),
      totals_(spans_.size()) {
  for (size_t i = 0; i < spans_.size(); ++i) has_files_ |= IsFile(i);
}

bool BatchRows::IsFile(size_t output) const {
  return graph_.nodes[graph_.outputs[output].tensor - graph_.input_count].op->open_ended;
}

Status BatchRows::CheckInlineBytes(int64_t bytes) const {
  if (bytes <= limits_.max_response_bytes) return OkStatus();
  return OverLimit("the batch's outputs are over max-response-bytes (", limits_.max_response_bytes,
                   "); send smaller batches");
}

Status BatchRows::CheckRoom(const std::vector<int64_t>& needed) const {
  int64_t inline_bytes = 0;
  for (size_t i = 0; i < spans_.size(); ++i) {
    if (!spans_[i]) inline_bytes = SaturatingAdd(inline_bytes, needed[i]);
    if (!spans_[i] || spans_[i]->size >= needed[i]) continue;
    return InOutputSpan(i, NeedsRoom(needed, StrCat("size is ", spans_[i]->size,
                                                    ", but the batch needs ", needed[i])));
  }
  return CheckInlineBytes(inline_bytes);
}

bool BatchRows::HaveRoomFor(const std::vector<int64_t>& row_bytes) const {
  return has_files_ || row_bytes == row_bytes_ || CheckRoom(Times(row_bytes, items_)).ok();
}

OutputSpans BatchRows::RowsOf(int item, const std::vector<int64_t>& row_bytes) {
  if (!row_bytes_ && !has_files_ && HaveRoomFor(row_bytes)) row_bytes_ = row_bytes;
  OutputSpans rows(spans_.size());
  for (size_t i = 0; i < spans_.size() && row_bytes == row_bytes_; ++i) {
    if (spans_[i]) rows[i] = spans_[i]->Part(item * row_bytes[i], row_bytes[i]);
  }
  return rows;
}

Status BatchRows::CheckStacks(int item, const ItemResult& result) const {
  const auto& [other_item, other] = *results_.begin();
  for (size_t i = 0; i < spans_.size(); ++i) {
    const TensorDesc& own = result.outputs[i].desc;
    const TensorDesc& others = other.outputs[i].desc;
    if (IsFile(i) || own == others) continue;
    const auto describe = [&](const TensorDesc& desc) {
      if (own.dtype != others.dtype) return ToString(desc);
      if (own.shape != others.shape) return ToString(desc.shape);
      const Quantization quantization = desc.quantization.value_or(Quantization{});
      return StrCat("scale ", quantization.scale, " with zero point ", quantization.zero_point);
    };
    const std::string& name = graph_.outputs[i].name;
    return BadRequest(name.empty() ? "" : StrCat("output ", Quote(name), ": "), "items ",
                      std::min(item, other_item), " and ", std::max(item, other_item), " give ",
                      describe(item < other_item ? own : others), " and ",
                      describe(item < other_item ? others : own),
                      ", which do not stack; resize or crop them to one size, or send them apart");
  }
  return OkStatus();
}

Status BatchRows::Add(int item, ItemResult result) {
  if (result.report) inline_bytes_ += static_cast<int64_t>(result.report->ByteSizeLong());
  std::vector<int64_t> row_bytes;
  for (const Tensor& output : result.outputs) row_bytes.push_back(output.desc.bytes());
  for (size_t i = 0; i < spans_.size(); ++i) {
    totals_[i] += row_bytes[i];
    if (!spans_[i]) {
      inline_bytes_ += row_bytes[i];
    } else if (totals_[i] > spans_[i]->size) {
      // The call will fail. The other items run only to tell the client the size that it needs.
      result.outputs[i].host.reset();
      result.outputs[i].held.reset();
    } else if (!spans_[i]->on_device() && row_bytes != row_bytes_) {
      waiting_bytes_ += row_bytes[i];
    }
  }
  if (!results_.empty()) {
    RETURN_IF_ERROR(CheckStacks(item, result));
  } else if (!has_files_) {
    RETURN_IF_ERROR(CheckRoom(Times(row_bytes, items_)));
  }
  // Only the first row's kernels are reported.
  if (!results_.empty() && results_.begin()->first < item) *result.stats.mutable_kernels() = {};
  results_.emplace(item, std::move(result));
  return CheckInlineBytes(inline_bytes_);
}

bool BatchRows::JoinMayBlock() const {
  for (size_t i = 0; i < spans_.size(); ++i) {
    if (!spans_[i]) continue;
    if (has_files_) return true;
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
  } else {
    desc.shape.insert(desc.shape.begin(), std::ssize(results_));
  }
  pixmill::Describe(desc, tensor);
}

StatusOr<BatchReply> BatchRows::Join(const google::protobuf::RepeatedPtrField<v1::Output>& wanted,
                                     const Fleet& fleet) {
  RETURN_IF_ERROR(CheckRoom(totals_));

  BatchReply reply;
  std::vector<BlockCopy> copies;
  for (size_t i = 0; i < spans_.size(); ++i) {
    v1::BatchOutput& message = *reply.message.add_outputs();
    Describe(i, message);
    std::vector<HostBytes>& pieces = reply.data.emplace_back();
    int64_t offset = 0;
    // In the items' order, so that a row moves down before a later one takes its place.
    for (const auto& [item, result] : results_) {
      const Tensor& row = result.outputs[i];
      if (spans_[i]) {
        Place(row, spans_[i]->Part(offset, row.desc.bytes()), copies);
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
