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

// What each of the next batches starts with.
std::string Heads(Batcher<char>& batcher, int batches, Priority lowest = Priority::kLow) {
  std::string heads;
  for (int i = 0; i < batches; ++i) heads += batcher.Take(kStart, lowest).at(0);
  return heads;
}

TEST(BatcherTest, AHighRequestIsNextHoweverManyLowClientsWait) {
  Batcher<char> batcher({.max_batch_size = 1});
  for (uint64_t i = 0; i < 99; ++i)
    batcher.Add("warp", 50 * kMiB, 'l', kStart, {i, Priority::kLow});
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(Heads(batcher, 2), "ll");
    batcher.Add("warp", 100, 'H', kStart, {0, Priority::kHigh});
    EXPECT_EQ(Heads(batcher, 1), "H");
  }
}

TEST(BatcherTest, PrioritiesShareByWeightSoNoneStarves) {
  Batcher<char> batcher({.max_batch_size = 1});
  for (int i = 0; i < 999; ++i) {
    batcher.Add("warp", kMiB, 'l', kStart, {0, Priority::kLow});
    batcher.Add("warp", kMiB, 'n', kStart, {0, Priority::kNormal});
    batcher.Add("warp", kMiB, 'H', kStart, {0, Priority::kHigh});
  }
  const std::string heads = Heads(batcher, 730);
  EXPECT_EQ(std::ranges::count(heads, 'l'), 10);
  EXPECT_EQ(std::ranges::count(heads, 'n'), 80);
  EXPECT_EQ(Heads(batcher, 200, Priority::kNormal).find('l'), std::string::npos);
  EXPECT_EQ(Heads(batcher, 1), "l");
}

TEST(BatcherTest, ClientsGetEqualBytesWhoeverCameFirstOrSendsMore) {
  Batcher<char> batcher({.max_batch_size = 1});
  constexpr int64_t kOverhead = 64 << 10;
  for (int i = 0; i < 99; ++i) batcher.Add("warp", 3 * kMiB - kOverhead, 'a', kStart, {1});
  EXPECT_EQ(Heads(batcher, 50), std::string(50, 'a'));
  for (int i = 0; i < 99; ++i) batcher.Add("concat", kMiB - kOverhead, 'b', kStart, {2});
  EXPECT_EQ(Heads(batcher, 12), "bbbabbbabbba");
}

TEST(BatcherTest, ClientsThatComeOnceEachCannotKeepOutOneThatStays) {
  Batcher<char> batcher({.max_batch_size = 1});
  for (int i = 0; i < 3; ++i) batcher.Add("warp", 1, 's', kStart, {0});
  std::string heads;
  for (uint64_t client = 1; client < 300; ++client) {
    batcher.Add("warp", 1, 'o', kStart, {client});
    heads += Heads(batcher, 1);
  }
  EXPECT_EQ(std::ranges::count(heads, 's'), 3);
}

TEST(BatcherTest, WithdrawnRequestsNeitherRunNorCountTowardsABatch) {
  Batcher<int> batcher({.max_batch_size = 3, .delay = milliseconds(10)});
  for (int i = 0; i < 3; ++i) batcher.Add("warp", 1, i, kStart + milliseconds(i));
  EXPECT_THAT(batcher.TakeIf([](int item) { return item != 1; }), ElementsAre(0, 2));
  EXPECT_EQ(batcher.NextReady(), kStart + milliseconds(11));
  EXPECT_THAT(batcher.Take(kStart + milliseconds(11)), ElementsAre(1));
}

}  // namespace
}  // namespace pixmill
