#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "server/gateway/gateway.h"
#include "server/pipeline/pipeline_set.h"
#include "server/triton/infer_wire.h"
#include "server/triton/named_regions.h"
#include "server/triton/statistics.h"

namespace pixmill::triton {

// NOT_FOUND unless the pipeline serves, and `version` is empty or the one that it has.
StatusOr<std::shared_ptr<const Pipeline>> FindModel(const PipelineSet& pipelines,
                                                    const std::string& name,
                                                    const std::string& version);

// Runs inference requests, each as one batch call of the engine. Thread-safe.
class InferRunner {
 public:
  // Called exactly once, on any thread, with the request's id if that could be read.
  using Done = std::function<void(const std::string& id, StatusOr<InferResponse>)>;

  // All must outlive it.
  InferRunner(Gateway& gateway, const PipelineSet& pipelines, const NamedRegions& regions,
              Statistics& statistics);
  // Waits for the requests in flight, which may outlast a cancelled stream.
  ~InferRunner();

  // Takes `message`, and does not wait for a device. Gives the bytes that the request counts
  // against max-queued-bytes so far. The record's caller has been let in.
  int64_t Start(grpc::ByteBuffer& message, RequestRecord record, Done done);

 private:
  class Call;

  Gateway& gateway_;
  const PipelineSet& pipelines_;
  const NamedRegions& regions_;
  Statistics& statistics_;

  std::mutex mutex_;
  std::condition_variable idle_;
  int calls_ = 0;
};

}  // namespace pixmill::triton
