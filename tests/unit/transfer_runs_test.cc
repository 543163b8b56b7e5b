#include "server/engine/transfer_runs.h"

#include <gmock/gmock.h>

namespace pixmill {
namespace {

using testing::ElementsAre;

class TransferRunsTest : public testing::Test {
 protected:
  HostBytes At(int64_t offset, int64_t bytes, const void* range) const {
    return {std::shared_ptr<uint8_t>(std::shared_ptr<void>(), memory_.data() + offset), bytes,
            range};
  }

  void Add(Buffer buffer) {
    buffer.bytes = buffer.host.size() + buffer.destination.size();
    buffer.place = Buffer::Place::kWorkspace;
    plans_[added_++ % 2].buffers.push_back(std::move(buffer));
  }

  std::vector<std::vector<int64_t>> Offsets(const std::vector<TransferRun>& runs,
                                            HostBytes Buffer::*bytes) const {
    std::vector<std::vector<int64_t>> offsets;
    for (const TransferRun& run : runs) {
      offsets.emplace_back();
      for (const Buffer* each : run)
        offsets.back().push_back((each->*bytes).data() - memory_.data());
    }
    return offsets;
  }

  const HostBytes memory_ = HostBytes::OnHeap(1 << 20).value();
  std::array<Plan, 2> plans_;
  const std::vector<Plan*> batch_ = {&plans_.front(), &plans_.back()};
  size_t added_ = 0;
  const int range_ = 0;
  const int other_range_ = 0;
};

TEST_F(TransferRunsTest, InputsJoinOnlyWithNoOthersBytesBetweenThem) {
  const auto input = [&](int64_t offset, int64_t bytes, const void* range) {
    Add({.host = At(offset, bytes, range), .upload = true});
  };
  input(102'400, 51'200, &range_);
  input(0, 102'399, &range_);
  input(153'600, 100, &range_);
  input(154'112, 102'400, &range_);
  input(256'512, 102'400, &other_range_);
  for (const int64_t offset : {409'600, 512'000}) input(offset, 102'400, nullptr);
  for (const int64_t offset : {768'000, 768'256}) input(offset, 256, &range_);
  EXPECT_THAT(Offsets(FindUploadRuns(batch_), &Buffer::host),
              ElementsAre(ElementsAre(0, 102'400, 153'600)));
}

TEST_F(TransferRunsTest, ResultsJoinOnlyIfEqualAndEvenlySpacedInOneRange) {
  for (const int64_t offset : {220, 0, 110, 400, 500, 700, 750}) {
    Add({.destination = At(offset, 100, &range_)});
  }
  Add({.destination = At(900, 99, &range_)});
  Add({.destination = At(1000, 99, &other_range_)});
  EXPECT_THAT(Offsets(FindDownloadRuns(batch_), &Buffer::destination),
              ElementsAre(ElementsAre(0, 110, 220), ElementsAre(400, 500)));
}

}  // namespace
}  // namespace pixmill
