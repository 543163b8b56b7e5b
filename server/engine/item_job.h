#pragma once

#include "server/engine/batch_call.h"
#include "server/engine/job.h"

namespace pixmill {

// The job of one item of a batch call.
class ItemJob final : public Job {
 public:
  ItemJob(Engine& engine, std::shared_ptr<BatchCall> call, int item, Inputs inputs);

 private:
  Status Admit() override;
  const RegionsInUse& regions() const override { return call_->regions(); }
  void SetUpPlanner() override;
  Status SetOutputDestinations() override;
  void Submit(DeviceWork work) override;
  Status Deliver() override;
  void Fail(const Status& status) override { Report(status); }

  void Report(StatusOr<ItemResult> result);

  const std::shared_ptr<BatchCall> call_;
  const int item_;
  OutputSpans rows_;
  // Whether its wave is still waiting for it.
  bool awaited_ = true;
};

}  // namespace pixmill
