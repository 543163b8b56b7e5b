#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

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

  // An error unless the last Reload() found pipelines in the folder, and none was broken.
  Status CheckAllLoaded() const;

  std::shared_ptr<const Entries> entries() const;
  // NOT_FOUND unless some version of it serves.
  StatusOr<std::shared_ptr<const Pipeline>> Find(const std::string& name) const;

  Status Expand(Request& request) const override;
  Status Expand(BatchRequest& request) const override;
  std::vector<v1::PipelineInfo> Describe() const override;
  std::map<std::string, std::string> Faults() const override;

 private:
  const std::filesystem::path folder_;
  Engine& engine_;
  std::mutex reloading_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Entries> entries_ = std::make_shared<Entries>();
  // Also those whose names are no pipeline's.
  std::vector<std::string> broken_files_;
};

}  // namespace pixmill
