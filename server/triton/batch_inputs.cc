#include "server/triton/batch_inputs.h"

#include <algorithm>

#include "server/engine/inputs.h"
#include "server/pipeline/pipeline.h"
#include "server/plan/wire_tensor.h"
#include "server/triton/elements.h"
#include "server/triton/models.h"

namespace pixmill::triton {
namespace {

// What the tensor is taken for. Decoded images may stand in for files; the pipeline checks them.
v1::TensorInfo FormOf(const inference::InferTensor& tensor, v1::TensorInfo declared) {
  if (!declared.image_file() || tensor.shape_size() < 3) return declared;
  for (int dtype = 1; v1::Tensor::DataType_IsValid(dtype); ++dtype) {
    if (tensor.datatype() != TypeName(static_cast<DataType>(dtype))) continue;
    declared.set_image_file(false);
    declared.set_dtype(static_cast<v1::Tensor::DataType>(dtype));
    declared.mutable_shape()->Resize(3, kAnySize);
  }
  return declared;
}

// Whether the tensor has the declared form with a batch axis before it, or has it without one.
StatusOr<bool> HasBatchAxis(const inference::InferTensor& tensor, const v1::TensorInfo& declared) {
  if (tensor.shape_size() > kMaxRank + 1) {
    return BadRequest("shape has ", tensor.shape_size(), " axes; the most is ", kMaxRank + 1);
  }
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  const Shape item(declared.shape().begin(), declared.shape().end());
  Shape batch = item;
  batch.insert(batch.begin(), kAnySize);
  const char* type = TypeName(static_cast<DataType>(declared.dtype()));
  if (tensor.datatype() == type && FitsShape(shape, batch)) return true;
  if (tensor.datatype() == type && FitsShape(shape, item)) return false;
  // A model's configuration has no scalars.
  if (tensor.datatype() == type && item.empty() && FitsShape(shape, Shape{kAnySize, 1}))
    return true;
  if (declared.image_file() && tensor.datatype() == kBytesType) {
    if (shape.empty()) return false;
    if (FitsShape(shape, Shape{kAnySize}) || FitsShape(shape, Shape{kAnySize, 1})) return true;
  }
  return BadRequest("it must be ",
                    declared.image_file() ? "image files, as BYTES [N] or UINT8 [N, longest], or "
                                            "decoded images [N,H,W,C]"
                                          : StrCat(type, " ", ToString(batch)),
                    ", not ", Quote(tensor.datatype()), " ", ToString(shape));
}

Status CheckLength(int64_t length, const TensorDesc& desc) {
  if (length == desc.bytes()) return OkStatus();
  return BadRequest("the data has ", length, " bytes, but ", TypeName(desc.dtype), " ",
                    ToString(desc.shape), " needs ", desc.bytes());
}

// The client can change its memory at any moment, so only a copy is parsed.
StatusOr<HostBytes> CopyOf(const Span& span, const HostAllocator& allocate) {
  ASSIGN_OR_RETURN(HostBytes copy, CopyOf(span.bytes(), allocate));
  RETURN_IF_ERROR(span.region->Check());
  return copy;
}

}  // namespace

Status BatchInputs::SetSize(int64_t size) {
  if (size == 0) return BadRequest("the batch axis is empty");
  if (size > kLargestBatch) {
    return OverLimit("a batch of ", size, " is over max_batch_size (", kLargestBatch, ")");
  }
  if (size_ && *size_ != size) {
    return BadRequest("its batch has ", size, " items, but an earlier input's has ", *size_);
  }
  size_ = static_cast<int>(size);
  return OkStatus();
}

Status BatchInputs::Add(const inference::InferTensor& tensor, const v1::TensorInfo& declared,
                        Source source, const HostAllocator& allocate) {
  Input& input = inputs_.emplace_back(Input{.name = tensor.name(), .shared = source.shared});
  ASSIGN_OR_RETURN(input.has_axis, HasBatchAxis(tensor, declared));
  if (input.has_axis) RETURN_IF_ERROR(SetSize(tensor.shape(0)));
  const int count = input.has_axis ? size() : 1;
  const TensorDesc whole{static_cast<DataType>(declared.dtype()),
                         {tensor.shape().begin(), tensor.shape().end()}};
  if (!declared.image_file()) {
    input.desc = {whole.dtype, {whole.shape.begin() + (input.has_axis ? 1 : 0), whole.shape.end()}};
    if (declared.shape().empty()) input.desc->shape.clear();
    if (source.shared) return CheckLength(source.shared->span.size, whole);
  }

  HostBytes bytes = source.raw != nullptr ? *source.raw : HostBytes();
  if (source.shared) {
    ASSIGN_OR_RETURN(bytes, CopyOf(source.shared->span, allocate));
  }
  if (tensor.datatype() == kBytesType) {
    ASSIGN_OR_RETURN(input.items, source.contents != nullptr
                                      ? StringsOfContents(*source.contents, count)
                                      : StringsOfRaw(bytes, count));
    return OkStatus();
  }
  if (source.contents != nullptr) {
    ASSIGN_OR_RETURN(bytes, UnpackContents(*source.contents, whole, allocate));
  }
  RETURN_IF_ERROR(CheckLength(bytes.size(), whole));
  const int64_t length = bytes.size() / count;
  for (int i = 0; i < count; ++i) {
    const HostBytes item = bytes.Slice(i * length, length);
    input.items.push_back(declared.image_file() && input.has_axis ? WithoutPadding(item) : item);
  }
  return OkStatus();
}

StatusOr<BatchInputs> BatchInputs::Read(const InferRequest& request, const v1::PipelineInfo& model,
                                        const BorrowShared& borrow, const HostAllocator& allocate) {
  BatchInputs batch;
  auto next_raw = request.raw.begin();
  const auto read = [&](int index) -> Status {
    const inference::InferTensor& tensor = request.message.inputs(index);
    const auto declared = std::ranges::find(model.inputs(), tensor.name(), &v1::TensorInfo::name);
    if (declared == model.inputs().end()) {
      return BadRequest("model ", Quote(model.name()), " takes only ", ListNames(model.inputs()));
    }
    if (std::ranges::count(batch.inputs_, tensor.name(), &Input::name) > 0) {
      return BadRequest("it is given twice");
    }
    Source source;
    ASSIGN_OR_RETURN(source.shared, SharedBytesOf(tensor.parameters(), borrow));
    if (const auto& contents = request.contents[index]) {
      if (source.shared || !request.raw.empty()) {
        return BadRequest("contents cannot stand beside shared memory or raw_input_contents");
      }
      source.contents = &*contents;
    } else if (!source.shared && !request.raw.empty()) {
      if (next_raw == request.raw.end())
        return BadRequest("raw_input_contents has no entry for it");
      source.raw = &*next_raw++;
    }
    return batch.Add(tensor, FormOf(tensor, *declared), std::move(source), allocate);
  };
  for (int i = 0; i < request.message.inputs_size(); ++i) {
    const Status status = read(i);
    if (!status.ok()) return Within("input " + Quote(request.message.inputs(i).name()), status);
  }
  if (next_raw != request.raw.end()) {
    return BadRequest("raw_input_contents has more entries than there are inputs that take one");
  }
  if (std::ssize(batch.inputs_) < model.inputs_size()) {
    return BadRequest("an input is missing: model ", Quote(model.name()), " takes ",
                      ListNames(model.inputs()));
  }
  return batch;
}

void BatchInputs::Fill(BatchRequest& request) const {
  for (const Input& input : inputs_) {
    const auto describe = [&](int item, v1::Tensor& tensor) {
      Describe(input.desc ? *input.desc : TensorDesc{DataType::kUint8, {input.items[item].size()}},
               tensor);
      if (!input.items.empty()) return;
      *tensor.mutable_shared() =
          input.shared->Part(item * input.desc->bytes(), input.desc->bytes());
    };
    if (has_axis() && !input.has_axis) {
      describe(0, (*request.common.message.mutable_inputs())[input.name]);
      if (!input.items.empty()) request.common.data[input.name] = input.items[0];
      continue;
    }
    ItemInput& items = request.item_inputs.emplace_back(ItemInput{.data = input.items});
    items.message.set_name(input.name);
    for (int item = 0; item < size(); ++item) describe(item, *items.message.add_tensors());
  }
}

bool BatchInputs::Overlaps(const Span& span) const {
  return std::ranges::any_of(inputs_, [&](const Input& input) {
    return input.shared && input.shared->span.Overlaps(span);
  });
}

}  // namespace pixmill::triton
