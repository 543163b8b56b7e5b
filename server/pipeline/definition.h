// What a pipeline's file says. Nothing here touches a disk or a device.
#pragma once

#include <string>
#include <string_view>

#include "common/json_reader.h"
#include "server/base/status.h"
#include "server/pipeline/pipeline_file.pb.h"

namespace pixmill {

inline constexpr int64_t kLargestPipelineFile = 1 << 20;
// In a declared shape.
inline constexpr int64_t kAnySize = -1;

struct PipelineDefinition {
  // With its defaults filled in: an image file is UINT8 [-1], the first step names its inputs, and
  // there is at least one output, each with a name and a step.
  file::Pipeline file;
  JsonPlaces places;
};

// An error begins "FILE:LINE:COLUMN". The steps' own fields are checked only when they first run.
StatusOr<PipelineDefinition> ParsePipeline(const std::string& file_name, std::string_view text);

// Whether a shape has the declared rank and the declared sizes.
template <typename Sizes, typename Declared>
bool FitsShape(const Sizes& shape, const Declared& declared) {
  return std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(),
                    [](int64_t size, int64_t wanted) {
                      return size >= 0 && (wanted == kAnySize || size == wanted);
                    });
}

}  // namespace pixmill
