#include "server/engine/batch_items.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/wire_tensor.h"

namespace pixmill {
namespace {

StatusOr<int64_t> CountItems(const v1::ItemInput& input) {
  const bool has_tensors = input.tensors_size() > 0;
  if (int{has_tensors} + int{input.has_stacked()} + int{input.has_files()} != 1) {
    return BadRequest("set one of tensors, stacked and files, with at least one item");
  }
  if (input.has_stacked() && (input.stacked().has_handle() || input.stacked().shape().empty())) {
    return BadRequest("stacked needs a shape whose first axis is the items, and no handle");
  }
  const int64_t count = has_tensors         ? input.tensors_size()
                        : input.has_files() ? input.files().sizes_size()
                                            : input.stacked().shape(0);
  if (count < 1) return BadRequest("it has no item");
  if (count <= kMostItems) return count;
  return OverLimit(count, " items are over the fixed limit of ", kMostItems);
}

}  // namespace

bool IsItemFault(const Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsInternal(error) ||
         ReasonOf(error) == Reason::kUnknownHandle;
}

StatusOr<std::vector<std::string>> BatchItems::Names(const BatchRequest& request) {
  if (request.item_inputs.empty()) return BadRequest("item_inputs: the batch has no items");
  std::vector<std::string> names = InputNames(request.common);
  for (const ItemInput& input : request.item_inputs) names.push_back(input.message.name());
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    return BadRequest("input ", Quote(*twice), " is given twice");
  }
  return names;
}

StatusOr<int64_t> BatchItems::BytesToList(const BatchRequest& request, int at_once) {
  int64_t inputs = request.common.message.inputs_size() + std::ssize(request.common.constants);
  int64_t listed = 0;
  int64_t items = 0;
  for (const ItemInput& input : request.item_inputs) {
    const StatusOr<int64_t> count = CountItems(input.message);
    RETURN_IF_ERROR(InInput(input.message.name(), count.status()));
    items = std::max(items, *count);
    listed += input.message.tensors_size();
    ++inputs;
  }
  // A listed tensor has its parsed message too. Only items that are running have a planner.
  constexpr int64_t kListedBytes = sizeof(Input) + 512;
  constexpr int64_t kRunningBytes = sizeof(Input) + sizeof(Planner::Slot);
  return listed * kListedBytes + inputs * std::min<int64_t>(items, at_once) * kRunningBytes;
}

Status BatchItems::Column::CutIntoFiles(const v1::Files& files) {
  if (!files.offsets().empty() && files.offsets_size() != files.sizes_size()) {
    return BadRequest("files has ", files.offsets_size(), " offsets for ", files.sizes_size(),
                      " sizes");
  }
  int64_t next = 0;
  for (int i = 0; i < files.sizes_size(); ++i) {
    const int64_t offset = files.offsets().empty() ? next : files.offsets(i);
    const int64_t size = files.sizes(i);
    if (offset < 0 || size < 0 || SaturatingAdd(offset, size) > content_bytes()) {
      return BadRequest("file ", i, ", at offset ", offset, " and of size ", size,
                        ", reaches outside the ", content_bytes(), " bytes of files");
    }
    offsets.push_back(offset);
    sizes.push_back(size);
    next = offset + size;
  }
  return OkStatus();
}

Status BatchItems::Column::CutIntoRows(const v1::Tensor& stacked, const Limits& limits) {
  const bool strided = !stacked.strides().empty();
  if (strided && (stacked.strides_size() != stacked.shape_size() || stacked.strides(0) < 0)) {
    return BadRequest("strides needs an entry for each axis, none negative");
  }
  row = stacked;
  row->mutable_shape()->erase(row->shape().begin());
  if (strided) row->mutable_strides()->erase(row->strides().begin());
  ASSIGN_OR_RETURN(const TensorDesc desc, ParseDesc(*row, limits));
  const int64_t count = stacked.shape(0);
  const int64_t stride = strided && desc.bytes() > 0 ? stacked.strides(0) : desc.bytes();
  const bool dense_rows = row->strides().empty();
  const int64_t end =
      SaturatingAdd(SaturatingMultiply(count - 1, stride), dense_rows ? desc.bytes() : 0);
  if (end > content_bytes() || (!span && !strided && end != content_bytes())) {
    return BadRequest("it has ", content_bytes(), " bytes, but ", count, " items of ",
                      ToString(desc), " need ", strided ? "at least " : "", end);
  }
  row_stride = stride;
  if (dense_rows) row_length = desc.bytes();
  // If the last row lies within the bytes, all do.
  return At(static_cast<int>(count - 1), limits).status();
}

StatusOr<Input> BatchItems::Column::At(int item, const Limits& limits) const {
  if (!tensors.empty()) return tensors[item];
  v1::Tensor file;
  if (!row) Describe({DataType::kUint8, {sizes[item]}}, file);
  const v1::Tensor& message = row ? *row : file;
  Input input{name};
  if (span) input.span = span->Part(OffsetOf(item), SizeOf(item));
  ASSIGN_OR_RETURN(input.tensor,
                   span ? TensorIn(*input.span, message, limits)
                        : ParseTensor(message, data.Slice(OffsetOf(item), SizeOf(item)), limits));
  return input;
}

Status BatchItems::AddColumn(ItemInput& input, const Caller& caller, Engine& engine,
                             RegionsInUse& regions) {
  const v1::ItemInput& message = input.message;
  ASSIGN_OR_RETURN(const int64_t count, CountItems(message));
  if (!columns_.empty() && count != size_) {
    return BadRequest("it has ", count, " items, but an earlier input has ", size_);
  }
  size_ = static_cast<int>(count);
  Column& column = columns_.emplace_back(Column{message.name()});
  input.data.resize(std::max(message.tensors_size(), 1));

  const auto find = [&](int item) -> StatusOr<Input> {
    Input found{column.name};
    RETURN_IF_ERROR(FindInput(message.tensors(item), caller, engine, regions, found));
    if (found.held != nullptr || found.span) return found;
    ASSIGN_OR_RETURN(found.tensor, ParseTensor(message.tensors(item), input.data[item], *limits_));
    return found;
  };
  for (int item = 0; item < message.tensors_size(); ++item) {
    const Status& status = column.tensors.emplace_back(find(item)).status();
    if (!IsItemFault(status)) RETURN_IF_ERROR(status);
  }
  if (!column.tensors.empty()) return OkStatus();

  column.data = input.data[0];
  if (message.files().has_shared() || message.stacked().has_shared()) {
    const auto& span = message.has_files() ? message.files().shared() : message.stacked().shared();
    ASSIGN_OR_RETURN(column.span, regions.Borrow(engine.regions(), caller, span));
  }
  return message.has_files() ? column.CutIntoFiles(message.files())
                             : column.CutIntoRows(message.stacked(), *limits_);
}

Status BatchItems::ShareCommonInputs(Admission::Ticket& ticket) {
  for (Input& input : common_.all()) {
    if (input.held != nullptr || !input.tensor.host) continue;
    if (input.span) {
      RETURN_IF_ERROR(ticket.Resize(SaturatingAdd(ticket.bytes(), input.tensor.host->size())));
      ASSIGN_OR_RETURN(input.tensor.host, CopyOf(*input.tensor.host, HostBytes::OnHeap));
      input.span.reset();
    }
    if (input.tensor.host->size() <= kLargestPacked || !input.tensor.strides.empty()) continue;
    input.held = Engine::MakeConstant(std::exchange(input.tensor, {}));
  }
  return OkStatus();
}

StatusOr<BatchItems> BatchItems::Find(BatchRequest& request, const Graph& graph, Engine& engine,
                                      RegionsInUse& regions) {
  BatchItems items;
  items.limits_ = &engine.limits();
  items.check_item_ = std::move(request.check_item);
  ASSIGN_OR_RETURN(items.common_, Inputs::Find(request.common, graph, engine, regions));
  RETURN_IF_ERROR(items.common_.Accept(request.common, engine.limits()));
  for (ItemInput& input : std::exchange(request.item_inputs, {})) {
    RETURN_IF_ERROR(InInput(input.message.name(),
                            items.AddColumn(input, request.common.caller, engine, regions)));
  }
  return items;
}

Status BatchItems::CheckOverlaps(const OutputSpans& spans) const {
  for (const Column& column : columns_) {
    if (column.span) RETURN_IF_ERROR(pixmill::CheckOverlaps(spans, column.name, *column.span));
    for (const StatusOr<Input>& input : column.tensors) {
      if (!input.ok() || !input->span) continue;
      RETURN_IF_ERROR(pixmill::CheckOverlaps(spans, column.name, *input->span));
    }
  }
  return pixmill::CheckOverlaps(spans, common_);
}

int64_t BatchItems::BytesOf(int item) const {
  int64_t bytes = 0;
  for (const Column& column : columns_) {
    if (column.tensors.empty()) {
      bytes += column.SizeOf(item);
    } else if (const StatusOr<Input>& input = column.tensors[item]; input.ok()) {
      bytes += input->tensor.host ? input->tensor.host->size() : 0;
    }
  }
  return bytes;
}

StatusOr<Inputs> BatchItems::InputsOf(int item) const {
  Inputs inputs = common_;
  for (const Column& column : columns_) {
    StatusOr<Input> input = column.At(item, *limits_);
    RETURN_IF_ERROR(InInput(column.name, input.status()));
    if (check_item_) {
      if (input->held != nullptr) input->tensor.desc = input->held->desc();
      RETURN_IF_ERROR(check_item_(column.name, input->held != nullptr, input->tensor.desc));
    }
    inputs.all().push_back(*std::move(input));
  }
  return inputs;
}

}  // namespace pixmill
