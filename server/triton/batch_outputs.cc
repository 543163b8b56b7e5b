#include "server/triton/batch_outputs.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/triton/elements.h"

namespace pixmill::triton {
namespace {

// An output that every model has on request, unless a step has the name.
constexpr char kPlacements[] = "placements";
constexpr int64_t kPlacementValues = 6;

template <typename Tensor>
TensorDesc DescOf(const Tensor& tensor) {
  return {static_cast<DataType>(tensor.dtype()), {tensor.shape().begin(), tensor.shape().end()}};
}

std::optional<int64_t> FixedBytes(const v1::PipelineInfo& model, const std::string& name) {
  const auto found = std::ranges::find(model.outputs(), name, &v1::TensorInfo::name);
  if (found == model.outputs().end() || std::ranges::count(found->shape(), kAnySize) > 0) {
    return std::nullopt;
  }
  return DescOf(*found).bytes();
}

HostBytes PlacementsOf(const Reply& reply) {
  std::vector<double> values;
  for (const v1::Placement& placement : reply.message.placements()) {
    values.insert(values.end(), {static_cast<double>(placement.input_width()),
                                 static_cast<double>(placement.input_height()), placement.scale_x(),
                                 placement.scale_y(), placement.offset_x(), placement.offset_y()});
  }
  return HostBytes::Adopt(std::move(values));
}

Status CheckRoom(const SharedBytes& shared, int64_t bytes) {
  if (bytes <= shared.span.bytes.size()) return OkStatus();
  return BadRequest(kByteSizeParameter, " is ", shared.span.bytes.size(), ", but it needs ", bytes);
}

Status InOutput(const std::string& name, const Status& status) {
  return status.ok() ? status : Within("output " + Quote(name), status);
}

}  // namespace

Status BatchOutputs::Add(const std::string& name, const Parameters& parameters,
                         const Pipeline& model, const BatchInputs& inputs,
                         const BorrowShared& borrow) {
  const v1::Step* step = model.FindStep(name);
  if (step == nullptr && name != kPlacements) {
    return BadRequest("model ", Quote(model.info().name()), " has no such output; it gives ",
                      ListNames(model.info().outputs()));
  }
  if (std::ranges::count(outputs_, name, &Output::name) > 0) {
    return BadRequest("it is asked for twice");
  }
  if (parameters.contains("classification")) {
    return BadRequest("the classification extension is not supported");
  }
  Output output{.name = name};
  if (step != nullptr) {
    output.index = static_cast<int>(steps_.size());
    output.image_file = step->has_encode();
    steps_.push_back(name);
  }
  ASSIGN_OR_RETURN(output.shared, SharedBytesOf(parameters, borrow));
  if (output.shared) {
    const Span& span = output.shared->span;
    const auto overlaps = [&](const Output& other) {
      return other.shared && other.shared->span.Overlaps(span);
    };
    if (inputs.Overlaps(span) || std::ranges::any_of(outputs_, overlaps)) {
      return BadRequest("its shared memory overlaps an input's or another output's");
    }
    output.region_name = parameters.at(kRegionParameter).string_param();
    if (step != nullptr && !output.image_file) {
      output.stride = inputs.size() == 1 ? span.bytes.size() : FixedBytes(model.info(), name);
    }
    RETURN_IF_ERROR(
        CheckRoom(*output.shared, SaturatingMultiply(output.stride.value_or(0), inputs.size())));
  }
  outputs_.push_back(std::move(output));
  return OkStatus();
}

StatusOr<BatchOutputs> BatchOutputs::Read(const inference::ModelInferRequest& request,
                                          const Pipeline& model, const BatchInputs& inputs,
                                          const BorrowShared& borrow) {
  BatchOutputs batch;
  batch.has_axis_ = inputs.has_axis();
  for (const auto& wanted : request.outputs()) {
    RETURN_IF_ERROR(InOutput(wanted.name(),
                             batch.Add(wanted.name(), wanted.parameters(), model, inputs, borrow)));
  }
  if (request.outputs().empty()) {
    for (const v1::TensorInfo& output : model.info().outputs()) {
      RETURN_IF_ERROR(batch.Add(output.name(), {}, model, inputs, borrow));
    }
  }
  // Or the pipeline's defaults would apply, which may keep handles that nobody learns of.
  if (batch.steps_.empty()) batch.steps_.push_back(model.info().outputs(0).name());
  // While one span could still prove too small, none is written.
  batch.in_place_ = std::ranges::all_of(
      batch.outputs_, [](const Output& output) { return !output.shared || output.stride; });
  return batch;
}

void BatchOutputs::Fill(int item, Request& request) const {
  for (const std::string& step : steps_) request.message.add_outputs()->set_name(step);
  for (const Output& output : outputs_) {
    if (!in_place_ || !output.shared) continue;
    *request.message.mutable_outputs(output.index)->mutable_shared() =
        output.shared->Part(item * *output.stride, *output.stride);
  }
}

StatusOr<std::vector<HostBytes>> BatchOutputs::Gather(const Output& output,
                                                      std::span<const Reply> replies,
                                                      inference::InferTensor& tensor) const {
  std::vector<HostBytes> pieces;
  tensor.set_name(output.name);
  if (has_axis_ || output.image_file) tensor.add_shape(std::ssize(replies));
  if (output.image_file) {
    tensor.set_datatype(kBytesType);
    for (const Reply& reply : replies) {
      const HostBytes& file = reply.data[output.index];
      pieces.insert(pieces.end(), {LengthPrefix(file), file});
    }
    return pieces;
  }

  const auto desc_of = [&](const Reply& reply) -> TensorDesc {
    if (output.index >= 0) return DescOf(reply.message.outputs(output.index));
    return {DataType::kFloat64, {reply.message.placements_size(), kPlacementValues}};
  };
  const TensorDesc desc = desc_of(replies[0]);
  for (const Reply& reply : replies) {
    if (desc_of(reply) != desc) {
      return BadRequest("items give ", ToString(desc.shape), " and ",
                        ToString(desc_of(reply).shape),
                        ", which do not stack; send them in separate requests");
    }
    pieces.push_back(output.index >= 0 ? reply.data[output.index] : PlacementsOf(reply));
  }
  tensor.set_datatype(TypeName(desc.dtype));
  tensor.mutable_shape()->Add(desc.shape.begin(), desc.shape.end());
  auto& parameters = *tensor.mutable_parameters();
  if (output.index >= 0 && replies[0].message.outputs(output.index).has_quantization()) {
    const v1::Quantization& quantization = replies[0].message.outputs(output.index).quantization();
    parameters["scale"].set_double_param(quantization.scale());
    parameters["zero_point"].set_int64_param(quantization.zero_point());
  }
  if (!in_place_ || !output.shared) return pieces;
  if (replies.size() > 1 && desc.bytes() != *output.stride) {
    return BadRequest("it is ", ToString(desc), ", unlike the model's metadata; give its shape in ",
                      "the pipeline's file");
  }
  parameters[kByteSizeParameter].set_int64_param(desc.bytes() * std::ssize(replies));
  return std::vector<HostBytes>();
}

StatusOr<InferResponse> BatchOutputs::Join(std::span<const Reply> replies) const {
  InferResponse response;
  for (const Output& output : outputs_) {
    inference::InferTensor& tensor = *response.message.add_outputs();
    StatusOr<std::vector<HostBytes>> pieces = Gather(output, replies, tensor);
    RETURN_IF_ERROR(InOutput(output.name, pieces.status()));
    if (output.shared) {
      (*tensor.mutable_parameters())[kRegionParameter].set_string_param(output.region_name);
    }
    if (output.shared && !in_place_) {
      int64_t bytes = 0;
      for (const HostBytes& piece : *pieces) bytes += piece.size();
      RETURN_IF_ERROR(InOutput(output.name, CheckRoom(*output.shared, bytes)));
      (*tensor.mutable_parameters())[kByteSizeParameter].set_int64_param(bytes);
    }
    response.raw.push_back(*std::move(pieces));
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i].shared || in_place_) continue;
    const Span& span = outputs_[i].shared->span;
    uint8_t* next = span.bytes.data();
    for (const HostBytes& piece : std::exchange(response.raw[i], {})) {
      next = std::ranges::copy(piece.span(), next).out;
    }
    RETURN_IF_ERROR(span.region->mapping().Check());
  }
  return response;
}

}  // namespace pixmill::triton
