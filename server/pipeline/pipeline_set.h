#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/engine/pipeline_catalog.h"
#include "server/pipeline/pipeline.h"

namespace pixmill {

// The pipelines of one folder. Thread-safe, and a reload never holds up a request.
class PipelineSet : public PipelineCatalog {
 public:
  struct Entry {
    // The last version that was good, if any was.
    std::shared_ptr<const Pipeline> serving;
    // What is wrong with the file as it is now.
    Status fault;
  };
  using Entries = std::map<std::string, Entry>;

  // Empty until Reload(), and for good if `folder` is empty. `engine` must outlive it.
  PipelineSet(std::filesystem::path folder, Engine& engine);

  // Reads the folder and prepares what has changed, which blocks while kernels compile. A broken
  // file is logged, and is no error. Fails, and changes nothing, if the folder cannot be listed or
  // the stop condition ends it.
  Status Reload(const StopCondition& stop_condition);

  std::shared_ptr<const Entries> entries() const;
  // NOT_FOUND unless some version of it serves.
  StatusOr<std::shared_ptr<const Pipeline>> Find(const std::string& name) const;

  Status Expand(Request& request) const override;
  Status Expand(BatchRequest& request) const override;
  std::vector<v1::PipelineInfo> Describe() const override;

 private:
  const std::filesystem::path folder_;
  Engine& engine_;
  std::mutex reloading_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Entries> entries_ = std::make_shared<Entries>();
};

}  // namespace pixmill
