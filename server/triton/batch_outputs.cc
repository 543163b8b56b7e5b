#include "server/triton/batch_outputs.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/triton/elements.h"

namespace pixmill::triton {
namespace {

// An output that every model has on request, unless a step has the name.
constexpr char kPlacements[] = "placements";
constexpr int64_t kPlacementValues = 6;

HostBytes ValuesOf(const std::vector<Placement>& placements) {
  std::vector<double> values;
  for (const Placement& placement : placements) {
    values.insert(values.end(), {static_cast<double>(placement.input_width),
                                 static_cast<double>(placement.input_height), placement.scale_x,
                                 placement.scale_y, placement.offset_x, placement.offset_y});
  }
  return HostBytes::Adopt(std::move(values));
}

Status CheckStack(const std::vector<std::vector<Placement>>& rows) {
  const auto differs = [&](const auto& row) { return row.size() != rows[0].size(); };
  if (std::ranges::none_of(rows, differs)) return OkStatus();
  return BadRequest("random steps gave the items different numbers of resizes and crops, so these ",
                    "do not stack; send one item at a time");
}

Status CheckRoom(const SharedBytes& shared, int64_t bytes) {
  if (bytes <= shared.span.size) return OkStatus();
  return BadRequest(kByteSizeParameter, " is ", shared.span.size, ", but it needs ", bytes);
}

Status InOutput(const std::string& name, const Status& status) {
  return status.ok() ? status : Within("output " + Quote(name), status);
}

// As a JSON list.
StatusOr<std::string> TextOf(const google::protobuf::RepeatedPtrField<v1::DrawnStep>& draws) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string list;
  for (const v1::DrawnStep& drawn : draws) {
    std::string text;
    if (!google::protobuf::util::MessageToJsonString(drawn, &text, options).ok()) {
      return absl::InternalError("the batch's draws have no JSON form");
    }
    absl::StrAppend(&list, list.empty() ? "" : ",", text);
  }
  return StrCat("[", list, "]");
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
    output.image_file = model.GivesFile(name);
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
  batch.in_place_ = std::ranges::all_of(batch.outputs_, [](const Output& output) {
    return !output.shared || (output.index >= 0 && !output.image_file);
  });
  return batch;
}

void BatchOutputs::Fill(BatchRequest& request) const {
  v1::RunRequest& message = request.common.message;
  request.only_placements =
      std::ranges::all_of(outputs_, [](const Output& output) { return output.index < 0; });
  for (const std::string& step : steps_) message.add_outputs()->set_name(step);
  for (const Output& output : outputs_) {
    if (!in_place_ || !output.shared) continue;
    *message.mutable_outputs(output.index)->mutable_shared() = output.shared->message;
  }
}

Status BatchOutputs::Explain(const Status& error) const {
  const std::vector<int64_t> needed = NeededBytesOf(error);
  for (const Output& output : outputs_) {
    if (needed.empty() || !output.shared) continue;
    RETURN_IF_ERROR(InOutput(output.name, CheckRoom(*output.shared, needed[output.index])));
  }
  return error;
}

std::vector<HostBytes> BatchOutputs::Gather(const Output& output, BatchReply& reply,
                                            inference::InferTensor& tensor) const {
  std::vector<HostBytes> pieces;
  tensor.set_name(output.name);
  if (has_axis_ || output.image_file) tensor.add_shape(std::ssize(reply.placements));
  if (output.image_file) {
    tensor.set_datatype(kBytesType);
    for (const HostBytes& file : reply.data[output.index]) {
      pieces.insert(pieces.end(), {LengthPrefix(file), file});
    }
    return pieces;
  }
  if (output.index < 0) {
    tensor.set_datatype(TypeName(DataType::kFloat64));
    tensor.add_shape(std::ssize(reply.placements[0]));
    tensor.add_shape(kPlacementValues);
    for (const auto& placements : reply.placements) pieces.push_back(ValuesOf(placements));
    return pieces;
  }

  const v1::Tensor& stacked = reply.message.outputs(output.index).tensor();
  tensor.set_datatype(TypeName(static_cast<DataType>(stacked.dtype())));
  auto& parameters = *tensor.mutable_parameters();
  if (const auto& counts = reply.message.outputs(output.index).row_counts(); counts.empty()) {
    tensor.mutable_shape()->Add(stacked.shape().begin() + 1, stacked.shape().end());
  } else {
    *tensor.mutable_shape() = stacked.shape();
    parameters["row_counts"].set_string_param(StrCat("[", absl::StrJoin(counts, ","), "]"));
  }
  if (stacked.has_quantization()) {
    parameters["scale"].set_double_param(stacked.quantization().scale());
    parameters["zero_point"].set_int64_param(stacked.quantization().zero_point());
  }
  if (stacked.has_shared()) parameters[kByteSizeParameter].set_int64_param(stacked.shared().size());
  return std::move(reply.data[output.index]);
}

StatusOr<InferResponse> BatchOutputs::Join(BatchReply& reply) const {
  InferResponse response;
  if (const auto& draws = reply.message.batch_draws(); !draws.empty()) {
    ASSIGN_OR_RETURN(const std::string text, TextOf(draws));
    (*response.message.mutable_parameters())["batch_draws"].set_string_param(text);
  }
  for (const Output& output : outputs_) {
    if (output.index < 0) RETURN_IF_ERROR(InOutput(output.name, CheckStack(reply.placements)));
    inference::InferTensor& tensor = *response.message.add_outputs();
    std::vector<HostBytes> pieces = Gather(output, reply, tensor);
    if (output.shared) {
      (*tensor.mutable_parameters())[kRegionParameter].set_string_param(output.region_name);
    }
    if (output.shared && !in_place_) {
      int64_t bytes = 0;
      for (const HostBytes& piece : pieces) bytes += piece.size();
      RETURN_IF_ERROR(InOutput(output.name, CheckRoom(*output.shared, bytes)));
      (*tensor.mutable_parameters())[kByteSizeParameter].set_int64_param(bytes);
    }
    response.raw.push_back(std::move(pieces));
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i].shared || in_place_) continue;
    const Span& span = outputs_[i].shared->span;
    uint8_t* next = span.bytes().data();
    for (const HostBytes& piece : std::exchange(response.raw[i], {})) {
      next = std::ranges::copy(piece.span(), next).out;
    }
    RETURN_IF_ERROR(span.region->Check());
  }
  return response;
}

}  // namespace pixmill::triton
