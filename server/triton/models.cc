#include "server/triton/models.h"

#include "server/triton/elements.h"

namespace pixmill::triton {
namespace {

constexpr char kPlatform[] = "pixmill";

void Describe(const v1::TensorInfo& info, inference::ModelMetadataResponse::Tensor& tensor) {
  tensor.set_name(info.name());
  tensor.set_datatype(info.image_file() ? kBytesType
                                        : TypeName(static_cast<DataType>(info.dtype())));
  if (!info.joined()) tensor.add_shape(-1);
  if (!info.image_file()) tensor.mutable_shape()->MergeFrom(info.shape());
}

// A configuration leaves the batch axis out. It needs some other, so a single element is [1].
template <typename InputOrOutput>
void Configure(const v1::TensorInfo& info, InputOrOutput& tensor) {
  tensor.set_name(info.name());
  tensor.set_data_type(info.image_file() ? inference::ModelConfigResponse::TYPE_STRING
                                         : ConfigType(static_cast<DataType>(info.dtype())));
  if (!info.image_file()) {
    tensor.mutable_dims()->Add(info.shape().begin() + (info.joined() ? 1 : 0), info.shape().end());
  }
  if (tensor.dims().empty()) tensor.add_dims(1);
}

}  // namespace

inference::ModelMetadataResponse MetadataOf(const v1::PipelineInfo& pipeline) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(pipeline.name());
  metadata.add_versions(std::string(kModelVersion));
  metadata.set_platform(kPlatform);
  for (const v1::TensorInfo& input : pipeline.inputs()) {
    auto& tensor = *metadata.add_inputs();
    Describe(input, tensor);
    if (tensor.shape_size() == 1) tensor.add_shape(1);  // As the configuration has it.
  }
  for (const v1::TensorInfo& output : pipeline.outputs()) Describe(output, *metadata.add_outputs());
  return metadata;
}

inference::ModelConfigResponse ConfigOf(const v1::PipelineInfo& pipeline, int64_t delay_micros) {
  inference::ModelConfigResponse response;
  auto& config = *response.mutable_config();
  config.set_name(pipeline.name());
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  config.set_max_batch_size(kLargestBatch);
  for (const v1::TensorInfo& input : pipeline.inputs()) Configure(input, *config.add_input());
  for (const v1::TensorInfo& output : pipeline.outputs()) Configure(output, *config.add_output());
  auto& batching = *config.mutable_dynamic_batching();
  batching.set_max_queue_delay_microseconds(delay_micros);
  batching.set_priority_levels(3);
  batching.set_default_priority_level(2);
  return response;
}

}  // namespace pixmill::triton
