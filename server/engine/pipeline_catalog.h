#pragma once

#include "server/engine/request.h"

namespace pixmill {

// The pipelines that requests may name. Thread-safe, and neither call may block.
class PipelineCatalog {
 public:
  virtual ~PipelineCatalog() = default;

  // Checks a request that has a `pipeline` and no steps against that pipeline, gives it the steps,
  // constants and default outputs, and clears the name. The inputs' bytes may not be read yet.
  virtual Status Expand(Request& request) const = 0;
  virtual std::vector<v1::PipelineInfo> Describe() const = 0;
};

}  // namespace pixmill
