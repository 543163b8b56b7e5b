#include "server/batch/batcher.h"

#include <gmock/gmock.h>

namespace pixmill {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Time kStart;
constexpr int64_t kMiB = 1 << 20;

TEST(BatcherTest, AnIdleQueueGetsWhatThereIsAtOnce) {
  Batcher<int> batcher({});
  EXPECT_THAT(batcher.Take(kStart), IsEmpty());
  EXPECT_EQ(batcher.NextReady(), std::nullopt);
  batcher.Add("warp", 1, 7, kStart);
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(7));
  EXPECT_EQ(batcher.size(), 0);
}

TEST(BatcherTest, KindsDoNotMixAndTheOldestGoesFirst) {
  Batcher<int> batcher({});
  for (int i = 0; i < 5; ++i) batcher.Add(i % 2 == 0 ? "warp" : "concat", 1, i, kStart);
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(0, 2, 4));
  batcher.Add("warp", 1, 5, kStart);
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(1, 3));
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(5));
}

TEST(BatcherTest, SmallRequestsOfAnySizeMixButDoNotWaitOnLargeOnes) {
  Batcher<int> batcher({});
  batcher.Add("warp", 100, 0, kStart);
  batcher.Add("warp", 50 * kMiB, 1, kStart);
  batcher.Add("warp", 7 * kMiB, 2, kStart);
  batcher.Add("warp", 60 * kMiB, 3, kStart);
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(0, 2));
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(1, 3));
}

TEST(BatcherTest, ABatchStopsAtItsCountOrItsBytes) {
  Batcher<int> batcher({.max_batch_size = 3, .max_batch_bytes = 10});
  int next = 0;
  for (const int bytes : {1, 1, 1, 4, 6, 1, 99, 1}) batcher.Add("warp", bytes, next++, kStart);
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(0, 1, 2));
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(3, 4));
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(5));
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(6));
  EXPECT_EQ(batcher.size(), 1);
}

TEST(BatcherTest, TheDelayCountsFromTheOldestRequest) {
  Batcher<int> batcher({.delay = milliseconds(10)});
  batcher.Add("warp", 1, 0, kStart);
  batcher.Add("warp", 1, 1, kStart + milliseconds(9));
  EXPECT_THAT(batcher.Take(kStart + milliseconds(9)), IsEmpty());
  EXPECT_EQ(batcher.NextReady(), kStart + milliseconds(10));
  EXPECT_THAT(batcher.Take(kStart + milliseconds(10)), ElementsAre(0, 1));
}

TEST(BatcherTest, AFullBatchDoesNotWaitNorDoesAnyAtShutdown) {
  Batcher<int> batcher({.max_batch_size = 2, .delay = milliseconds(10)});
  batcher.Add("concat", 1, 0, kStart);
  batcher.Add("warp", 1, 1, kStart);
  batcher.Add("warp", 1, 2, kStart);
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(1, 2));
  EXPECT_THAT(batcher.Take(kStart), IsEmpty());
  batcher.StopDelaying();
  EXPECT_THAT(batcher.Take(kStart), ElementsAre(0));
}

}  // namespace
}  // namespace pixmill
