#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include <cmath>
#include <random>

#include "server/base/checked.h"
#include "server/base/files.h"
#include "server/base/range_allocator.h"
#include "server/base/stored_value.h"
#include "server/plan/axes.h"
#include "server/plan/memory.h"

namespace pixmill {
namespace {

TEST(CheckedTest, AnOverflowStaysTooLarge) {
  EXPECT_EQ(ElementCount({(int64_t{1} << 62) + 36, 4}), kTooLarge);
  EXPECT_EQ(SaturatingAdd(kTooLarge, 1), kTooLarge);
  EXPECT_EQ(RoundUp(kTooLarge - 1, 256), kTooLarge);
}

TEST(StatusTest, ContextKeepsTheReasonAndTheStep) {
  const Status status = Within("outer", AtStep(3, "decode", BadImage("cut short")));
  EXPECT_EQ(status.message(), "outer: step 3 (decode): cut short");
  EXPECT_EQ(ReasonOf(status), Reason::kBadImage);
  EXPECT_EQ(StepOf(status), 3);
}

TEST(StatusTest, AClientsTextStaysOneShortLine) {
  EXPECT_EQ(Quote("a\n\"b\x1b"), R"("a\n\"b\x1b")");
  EXPECT_LT(Quote(std::string(100000, 'x')).size(), 100);
}

double Stored(DataType dtype, double value) {
  std::array<uint8_t, 8> bytes{};
  StoreElement(dtype, value, bytes.data());
  return LoadElement(dtype, bytes.data());
}

TEST(StoredValueTest, RoundsHalfToEvenAndSaturates) {
  EXPECT_EQ(Stored(DataType::kUint8, 2.5), 2);
  EXPECT_EQ(Stored(DataType::kInt8, -1e9), -128);
  EXPECT_EQ(Stored(DataType::kInt32, 1e30), INT32_MAX);
  EXPECT_EQ(Stored(DataType::kInt16, NAN), 0);
  EXPECT_EQ(Stored(DataType::kFloat16, 2049), 2048);
  EXPECT_EQ(Stored(DataType::kFloat16, 2051), 2052);
  EXPECT_EQ(Stored(DataType::kFloat16, 65519), 65504);
  EXPECT_EQ(Stored(DataType::kFloat16, -65520), -INFINITY);
  EXPECT_EQ(Stored(DataType::kFloat16, 0x1.8p-24), 0x1p-23);
}

TEST(RangeAllocatorTest, FreedNeighboursMerge) {
  RangeAllocator ranges(30);
  for (const int64_t offset : {0, 10, 20}) EXPECT_EQ(ranges.Allocate(10), offset);
  ranges.Free(0, 10);
  ranges.Free(20, 10);
  EXPECT_EQ(ranges.Allocate(11), std::nullopt);
  ranges.Free(10, 10);
  EXPECT_EQ(ranges.Allocate(30), 0);
}

TEST(DivisorTest, DividesExactlyUpTo2To31) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const uint32_t size = std::max<uint32_t>(random() >> (1 + i % 31), 1);
    const Divisor divisor = DivisorOf(size);
    const uint32_t last_multiple = INT32_MAX / size * size;
    for (const uint32_t n :
         {size - 1, size, last_multiple - 1, last_multiple, uint32_t{INT32_MAX}}) {
      ASSERT_EQ((uint64_t{2} * n * divisor.multiplier >> 32) >> divisor.shift, n / size) << size;
    }
  }
}

TEST(MemoryPlannerTest, AChainOfAnyLengthNeedsRoomForTwoTensors) {
  constexpr int64_t kBytes = 1 << 20;
  Plan plan;
  plan.buffers.resize(10, {.bytes = kBytes});
  plan.buffers.front().from_host = plan.buffers.back().wanted_on_host = true;
  for (int i = 1; i < 10; ++i) plan.launches.push_back({{}, {Row{1, {{i, 0, true}, {i - 1}}}}});
  PlaceBuffers(plan);
  EXPECT_EQ(plan.workspace_bytes, 2 * PaddedSize(kBytes));
  for (int i = 1; i < 10; ++i) EXPECT_NE(plan.buffers[i].offset, plan.buffers[i - 1].offset);
  EXPECT_EQ(std::ranges::count(plan.buffers, true, &Buffer::upload), 1);
  EXPECT_EQ(std::ranges::count(plan.buffers, true, &Buffer::download), 1);

  plan.buffers[1].wanted_on_host = true;  // It must now last to the end.
  PlaceBuffers(plan);
  EXPECT_EQ(plan.workspace_bytes, 3 * PaddedSize(kBytes));
}

TEST(FilesTest, AWriteToAFullDiskLeavesTheOldFileAndNothingElse) {
  const std::filesystem::path folder = StrCat(testing::TempDir(), "pixmill-full-", getpid());
  ASSERT_TRUE(ReplaceFile(folder / "file", "old").ok());
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full{100, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  const Status status = ReplaceFile(folder / "file", std::string(101, 'n'));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_FALSE(status.ok());
  EXPECT_EQ(ReadFile(folder / "file"), "old");
  EXPECT_EQ(std::filesystem::remove_all(folder), 2);
}

}  // namespace
}  // namespace pixmill
