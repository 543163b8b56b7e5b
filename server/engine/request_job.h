#pragma once

#include "server/engine/job.h"
#include "server/engine/output_spans.h"

namespace pixmill {

// The job of one Run request.
class RequestJob final : public Job {
 public:
  RequestJob(Engine& engine, Request request, Engine::Done done);

 private:
  Status Admit() override;
  const RegionsInUse& regions() const override { return regions_; }
  void SetUpPlanner() override;
  Status SetOutputDestinations() override;
  Status Deliver() override;
  void Fail(const Status& status) override { Answer(status); }

  const Tensor& result(size_t output) const { return planner_->tensor(graph_->outputs[output]); }
  bool IsKept(size_t output) const { return graph_->outputs[output].keep && !spans_[output]; }
  Status CheckSpanSizes() const;
  StatusOr<Reply> MakeReply();
  StatusOr<HostBytes> InlineBytes(size_t output);
  Status AddHandles(v1::RunResponse& response);
  void Answer(StatusOr<Reply> reply);

  Request request_;
  Engine::Done done_;
  RegionsInUse regions_;
  OutputSpans spans_;
  uint64_t graph_number_ = 0;
  bool may_block_ = false;
};

}  // namespace pixmill
