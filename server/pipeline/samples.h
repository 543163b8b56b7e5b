// Made-up inputs, with which a pipeline is checked and its kernels are compiled.
#pragma once

#include <string>
#include <vector>

#include "server/base/host_bytes.h"
#include "server/base/limits.h"
#include "server/base/tensor.h"
#include "server/pipeline/pipeline_file.pb.h"
#include "server/plan/operator.h"

namespace pixmill {

// Each takes other kernels. Phones store upright photos on their side.
enum class FileKind { kJpeg, kSidewaysJpeg, kPng };

struct Sample {
  // One for each input. An image file's is [height, width].
  std::vector<Shape> shapes;
  // Added to the values of INT32 inputs, which may be sizes.
  int32_t shift = 0;
  FileKind file_kind = FileKind::kJpeg;
  // Which way the random steps go, counted from 0.
  int draw = 0;

  bool operator==(const Sample&) const = default;
};

// Typical inputs, the likeliest first. A sound pipeline takes at least one of them.
std::vector<Sample> FirstSamples(const file::Pipeline& pipeline);
// Inputs that differ from `base` in each way that the declarations allow. The steps may refuse any.
std::vector<Sample> Variations(const file::Pipeline& pipeline, const Sample& base);

// How many values of Sample::draw it takes to see what the pipeline's random steps can do.
int DrawsToTry(const file::Pipeline& pipeline, const Operators& operators);
// The first of those leave nothing to chance about which steps run. For each choice of the widest
// one_of there is one that takes every step, and then one skips every step.
int ForcedDraws(const google::protobuf::RepeatedPtrField<v1::Step>& steps);
// Sets the request's draws, and changes its steps' odds so that a few draws reach even rare
// choices.
void ApplyDraw(int draw, v1::RunRequest& request);

// The bytes of the input at `index`.
StatusOr<HostBytes> MakeInput(const file::Pipeline& pipeline, const Sample& sample, int index,
                              const Limits& limits);
// "\"image\" of 640x480, \"matrices\" [4,2,3]"
std::string ToString(const file::Pipeline& pipeline, const Sample& sample);

}  // namespace pixmill
