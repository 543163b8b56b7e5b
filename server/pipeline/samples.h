// Made-up inputs, with which a pipeline is checked and its kernels are compiled.
#pragma once

#include <string>
#include <vector>

#include "server/base/host_bytes.h"
#include "server/base/limits.h"
#include "server/base/tensor.h"
#include "server/pipeline/pipeline_file.pb.h"

namespace pixmill {

// Each takes other kernels. Phones store upright photos on their side.
enum class FileKind { kJpeg, kSidewaysJpeg, kPng };

struct Sample {
  // One for each input. An image file's is [height, width].
  std::vector<Shape> shapes;
  // Added to the values of INT32 inputs, which may be sizes.
  int32_t shift = 0;
  FileKind file_kind = FileKind::kJpeg;

  bool operator==(const Sample&) const = default;
};

// Typical inputs, the likeliest first. A sound pipeline takes at least one of them.
std::vector<Sample> FirstSamples(const file::Pipeline& pipeline);
// Inputs that differ from `base` in each way that the declarations allow. The steps may refuse any.
std::vector<Sample> Variations(const file::Pipeline& pipeline, const Sample& base);

// The bytes of the input at `index`.
StatusOr<HostBytes> MakeInput(const file::Pipeline& pipeline, const Sample& sample, int index,
                              const Limits& limits);
// "\"image\" of 640x480, \"matrices\" [4,2,3]"
std::string ToString(const file::Pipeline& pipeline, const Sample& sample);

}  // namespace pixmill
