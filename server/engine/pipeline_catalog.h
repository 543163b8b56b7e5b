#pragma once

#include "server/engine/batch_request.h"

namespace pixmill {

// The pipelines that requests may name. Thread-safe, and no call may block.
class PipelineCatalog {
 public:
  virtual ~PipelineCatalog() = default;

  // Checks a request that has a `pipeline` and no steps against that pipeline, gives it the steps,
  // constants and default outputs, and clears the name. The inputs' bytes may not be read yet.
  virtual Status Expand(Request& request) const = 0;
  // The same. Each item is checked as it starts, and no output is kept.
  virtual Status Expand(BatchRequest& request) const = 0;
  virtual std::vector<v1::PipelineInfo> Describe() const = 0;
  // By name, what is wrong with each one whose latest version does not load.
  virtual std::map<std::string, std::string> Faults() const = 0;
};

}  // namespace pixmill
