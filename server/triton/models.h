// A pipeline as the protocol describes a model.
#pragma once

#include "inference/inference.pb.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::triton {

// Every model has this one version, whatever is reloaded.
inline constexpr char kModelVersion[] = "1";
// The most items along a request's batch axis.
inline constexpr int kLargestBatch = 1024;

inference::ModelMetadataResponse MetadataOf(const v1::PipelineInfo& pipeline);
inference::ModelConfigResponse ConfigOf(const v1::PipelineInfo& pipeline, int64_t delay_micros);

}  // namespace pixmill::triton
