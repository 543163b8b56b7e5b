// Runs under `oclgrind --data-races --log FILE`, which finds the races, misaligned accesses and
// overruns of local memory that a CPU device hides. It exits with 0 whatever it finds.
#include <cstdlib>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/base/files.h"
#include "server/device/discovery.h"
#include "server/engine/batch_runner.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/jpeg_mutations.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

// Each new context empties it.
std::string Log() {
  const char* path = std::getenv("OCLGRIND_LOG");
  return ReadFile(path != nullptr ? path : "").value_or("there is no log of Oclgrind's");
}

class OclgrindTest : public OpTest {
 public:
  // The race detector's time grows with the size of the workspace.
  static void SetUpTestSuite() { OpenDevice({.max_device_bytes = 256 << 10}); }

 protected:
  static std::vector<KernelSpec> KernelsWith(const Case& example, const Tuning& tuning);
  // Few, since each takes 40 KB of the workspace.
  void AddJpegs(std::mt19937& random, bool mutated);
};

void OclgrindTest::AddJpegs(std::mt19937& random, bool mutated) {
  const samples::Image image = samples::Scene(27, 18, 3, 30, random());
  const samples::File marked = samples::Jpeg(
      image, {.subsample_x = 2, .subsample_y = 2, .restart_interval = 1, .quality = 75});
  const samples::File turned =
      samples::Jpeg(image, {.exif = samples::Exif(6, false), .quality = 75, .optimize = true});
  if (mutated) {
    for (int i = 0; i < 4; ++i) Add(DecodeCase(Mutated(i % 2 == 0 ? marked : turned, random)));
    return;
  }
  Add(DecodeCase(marked));
  Add(DecodeCase(marked, codec::Color::kGray, kU16));
  Add(DecodeCase(turned, codec::Color::kBgra));
  Add(WindowCase(DecodeCase(marked), {17, 3, 9, 14}));
  // Its channels share their tables, so guesses stay wrong and the joins need repair.
  Add(DecodeCase(samples::Jpeg(image, {.space = samples::JpegSpace::kRgb})));
}

std::vector<KernelSpec> OclgrindTest::KernelsWith(const Case& example, const Tuning& tuning) {
  DeviceTraits tuned = traits();
  for (const auto& [knob, value] : tuning) tuned.tuning.at(knob) = value;
  return KernelsOf(StartPlanning(example).value()->planner->Next(tuned).value());
}

TEST_F(OclgrindTest, FindsNothingInAnyKernel) {
  std::set<std::string> unused = absl::StrSplit(PIXMILL_KERNEL_NAMES, ',');
  const auto run = [&](const Tuning& tuning) {
    const CheckOptions options{.tuning = tuning, .guarded = false, .way = Way::kDevice};
    for (const Outcome& outcome : Check(options).outcomes) {
      for (const KernelSpec& kernel : outcome.kernels) unused.erase(kernel.name);
    }
  };
  Tuning on_a_cpu = CpuForms();
  on_a_cpu.insert({{"conv.simd_vectors", 1}, {"conv.transform_group", 8}});
  for (const auto& [op_case, op] : RegisteredOps()) {
    const std::vector<Case> examples = op.examples();
    for (const Case& example : examples) Add(example);
    run({});
    for (const Case& example : examples) {
      if (KernelsWith(example, on_a_cpu) == KernelsWith(example, {})) continue;
      Add(example);
      run(on_a_cpu);
    }
  }
  std::mt19937 random(Seed());
  for (int round = 0; round < (WideSweep() ? 100 : 3); ++round) {
    AddJpegs(random, /*mutated=*/round % 9 != 0);
    run(round % 10 == 9 ? JpegForm(17, 128, 256) : JpegForm(9, 8, 8));
  }
  EXPECT_TRUE(Log().empty()) << Log().substr(0, 10000);
  EXPECT_TRUE(unused.empty()) << "no operator has an example for "
                              << testing::PrintToString(unused);
}

TEST(OclgrindLogTest, ShowsAMissingBarrier) {
  const StatusOr<std::vector<DeviceInfo>> devices = SelectDevices("auto");
  ASSERT_TRUE(devices.ok()) << devices.status();
  const cl::Context context(devices->front().handle);
  const cl::Program program(context, R"(
      kernel void swap(global int* values) {
        local int both[2];
        both[get_local_id(0)] = get_local_id(0);
        values[get_local_id(0)] = both[1 - get_local_id(0)];
      })");
  ASSERT_EQ(program.build("-cl-std=CL1.2"), CL_SUCCESS);
  const cl::Buffer values(context, CL_MEM_READ_WRITE, 2 * sizeof(int));
  cl::Kernel kernel(program, "swap");
  kernel.setArg(0, values);
  const cl::CommandQueue queue(context, devices->front().handle);
  ASSERT_EQ(queue.enqueueNDRangeKernel(kernel, cl::NullRange, 2, 2), CL_SUCCESS);
  ASSERT_EQ(queue.finish(), CL_SUCCESS);
  EXPECT_TRUE(absl::StrContains(Log(), "data race")) << Log();
}

}  // namespace
}  // namespace pixmill::test
