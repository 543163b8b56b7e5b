// How launches are tuned and split must not change a result.
#include "server/device/device.h"
#include "tests/support/op_tester.h"

namespace pixmill::test {
namespace {

class LaunchTest : public OpTest {
 public:
  // Near the cap slabs stop doubling, so that many fit in little memory.
  static void SetUpTestSuite() {
    OpenDevice({.max_device_bytes = 256 << 20, .max_held_bytes = 256 << 20});
  }

 protected:
  // Sizes that end in the middle of a tile, for the kernels that have knobs.
  std::vector<Case> AwkwardCases() {
    const Array image = WithGaps(Random({kU8, {131, 277, 3}}), 0, 1);
    const Array rows = Random({kU8, {37, 1001}});
    return {
        {{"subtract {}"}, {rows, WithGaps(Random(rows.desc), 0, 3)}},
        {{"transpose {}"}, {image}},
        {{"transpose {}"}, {Random({kF32, {259, 133}})}},
        {{"flip { horizontal: true }"}, {Random({kU8, {3, 9001, 3}})}},
        {{"concat { axis: 1 }"}, {rows, Random({kU8, {37, 77}})}},
        {{"warp { matrix: [0.9, 0.3, -21.7, -0.3, 0.9, 40.1] width: 131 height: 67 }"}, {image}},
        {{"resize { filter: CUBIC_ANTIALIAS width: 99 height: 67 }"}, {image}},
    };
  }
};

TEST_F(LaunchTest, NoKnobChangesAResult) {
  const StatusOr<TuningTable> table = TuningTable::Load({});
  ASSERT_TRUE(table.ok());
  // Knobs turn together, each to its first value, then its second and so on; when wide, alone too.
  std::vector<Tuning> tunings;
  std::vector<Tuning> alone;
  for (const auto& [knob, values] : table->choices()) {
    // Where the device's own value is 0, the compiler does not take PTX.
    if (knob == "ptx" && traits().Tuned(knob) == 0) continue;
    tunings.resize(std::max(tunings.size(), values.size()));
    for (size_t i = 0; i < values.size(); ++i) {
      tunings[i][knob] = values[i];
      if (WideSweep()) alone.push_back({{knob, values[i]}});
    }
  }
  tunings.insert(tunings.end(), alone.begin(), alone.end());

  const std::vector<Case> cases = AwkwardCases();
  for (const Case& each : cases) Add(each);
  const Report usual = Check();
  int changed = 0;
  for (const Tuning& tuning : tunings) {
    SCOPED_TRACE(testing::PrintToString(tuning));
    for (size_t i = 0; i < cases.size(); ++i) {
      Add(cases[i].steps, cases[i].inputs, usual.outcomes[i].output);
    }
    const Report report = Check({.tuning = tuning});
    for (size_t i = 0; i < cases.size(); ++i) {
      changed += report.outcomes[i].kernels != usual.outcomes[i].kernels ? 1 : 0;
    }
  }
  EXPECT_GE(changed, std::ssize(cases));
}

TEST_F(LaunchTest, TheFormsForCpusAreRightAroundTheirEdges) {
  for (const int64_t side : {16, 31, 33, 64, 129}) {
    const Array image = WithGaps(Random({kU8, {side, 160 - side, 3}}), 0, 1);
    Add({"transpose {}"}, {image});
    Add({"flip { horizontal: true }", "transpose {}"}, {Random({kF32, {2, side, 145 - side, 1}})});
    Add({"subtract {}"}, {image, Random(image.desc)});
    Add({"normalize { mean: [1, 2, 3] }", "transpose { perm: [2, 0, 1] }"}, {image});
  }
  EXPECT_EQ(Check({.tuning = CpuForms()}).outcomes[0].KernelNames(), "transpose_blocks");
}

TEST_F(LaunchTest, SplitsAGridThatIsTooLarge) {
  // Twice over, so that a piece also starts in one request's row and ends in another's.
  for (int copy = 0; copy < 2; ++copy) {
    for (const Case& each : AwkwardCases()) Add(each);
  }
  for (const Outcome& outcome : Check({.max_groups = 2}).outcomes) {
    EXPECT_GT(outcome.launches, std::ssize(outcome.kernels)) << outcome.KernelNames();
  }
}

TEST_F(LaunchTest, SplitsRowsThatLieInTooManySlabs) {
  // Fills six slabs, one more than a launch takes, but for room for one guarded tensor in each.
  constexpr int64_t kHoleBytes = 200 << 10;
  std::vector<std::shared_ptr<DeviceBlock>> holes;
  std::vector<std::shared_ptr<DeviceBlock>> fillers;
  for (int i = 0; i < 6; ++i) {
    const auto hole = device().memory().Allocate(kHoleBytes);
    ASSERT_TRUE(hole.ok()) << hole.status();
    const auto filler = device().memory().Allocate((*hole)->slab()->ranges.capacity() - kHoleBytes);
    ASSERT_TRUE(filler.ok()) << filler.status();
    holes.push_back(*hole);
    fillers.push_back(*filler);
  }
  holes.clear();

  for (int i = 0; i < 3; ++i) Add({"subtract {}"}, {Random({kU8, {999}}), Random({kU8, {999}})});
  const Report batch = Check();
  EXPECT_EQ(batch.largest_batch, 3);
  EXPECT_EQ(batch.batched_launches, 2);

  std::vector<Array> inputs;
  for (int64_t i = 0; i < 8; ++i) inputs.push_back(Random({kU8, {5, 100 + i}}));
  Add({"concat { axis: 1 }"}, inputs);
  EXPECT_EQ(Check().outcomes[0].launches, 2);

  // One row with a slab for each operand.
  Add({"concat { axis: 1 }"}, std::vector<Array>(4, Random({kU8, {999, 1}})));
  EXPECT_EQ(Check().outcomes[0].launches, 1);
}

}  // namespace
}  // namespace pixmill::test
