// Runs under `oclgrind --data-races --log FILE`, which finds the races, misaligned accesses and
// overruns of local memory that a CPU device hides. It exits with 0 whatever it finds.
#include <cstdlib>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "server/base/files.h"
#include "server/device/discovery.h"
#include "tests/support/jpeg_cases.h"
#include "tests/support/jpeg_mutations.h"
#include "tests/support/op_tester.h"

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
  void AddMoves();
  void AddArithmetic();
  void AddImages();
  // Few, since each takes 40 KB of the workspace.
  void AddJpegs(std::mt19937& random, bool mutated);
  // Of ones, with 3x3 weights, to 5 channels.
  void AddConvolution(const char* fields, DataType dtype, int64_t channels, int64_t groups = 1);
};

void OclgrindTest::AddMoves() {
  const Array image = WithGaps(Random({kU8, {19, 35, 3}}), 0, 2);
  const Array floats = Random({kF32, {66, 17}});
  const Array quantized = Random({kU8, {70, 3}, Quantization{0.5F, 3}});
  const char* requantize = "quantization { scale: 2 zero_point: 1 } }";
  Add({"transpose {}"}, {image});
  Add({"flip { horizontal: true }", "transpose {}"}, {Random({kU8, {130, 17}})});
  Add({"transpose {}"}, {floats});
  Add({"transpose {}"}, {Random({kF16, {17, 19}})});
  Add({"normalize { mean: [1, 2, 3] }", "transpose {}"}, {image});
  Add({"concat {}", "transpose {}"}, {Random({kU8, {1, 35, 3}}), Random({kU8, {34, 35, 3}})});
  Add({"concat {}", "transpose {}"}, {Random({kF32, {1, 33}}), Random({kF32, {32, 33}})});
  Add({"flip { horizontal: true }"}, {image});
  Add({"transpose { perm: [2, 0, 1] }"}, {Random({kU8, {3, 37, 3}})});
  Add({"transpose { perm: [1, 0] }"}, {Random({kF32, {3, 37}})});
  Add({"concat { axis: 1 }"}, {Random({kU8, {5, 131}}), Random({kU8, {5, 3}})});
  Add({StrCat("concat { axis: 0 ", requantize)}, {quantized, quantized});
  Add({StrCat("concat { axis: 1 ", requantize)}, {quantized, quantized});
}

void OclgrindTest::AddArithmetic() {
  const Array rows = Random({kU8, {3, 139}});
  Add({"subtract {}"}, {rows, WithGaps(rows, 0, 1)});
  Add({"add { dtype: FLOAT16 }"}, {Random({kI16, {3, 139}}), Random({kF16, {139}})});
  Add({"multiply { overflow: WRAP }"}, {Random({kI32, {70, 1}}), Random({kI32, {70, 3}})});
  Add({"normalize { stddev: [1, 2, 3] }"}, {Random({kU8, {67, 3}})});
  Add({"convert { dtype: INT64 }", "convert { dtype: BOOL }"}, {rows});
  Add({"crop { x: 1 width: 137 height: 2 }"}, {rows});
}

void OclgrindTest::AddImages() {
  const Array image = WithGaps(Random({kU8, {11, 37, 3}}), 0, 2);
  const Array deep = Random({kF16, {5, 6, 5}});
  const char* warp =
      "warp { matrix: [0.9, 0.3, -2.3, -0.3, 0.9, 4.1] sampling { border: REFLECT } }";
  Add({warp}, {image});
  Add({warp}, {deep});
  // Enough tiles that a work-group takes two.
  Add({"warp { matrix: [1, 0, 0.5, 0, 23, 0] width: 5 height: 260 }"}, {image});
  // A tile whose source lies wholly inside the image.
  Add({"warp { matrix: [2, 0.1, -9, 0.1, 2, -9] width: 33 height: 5 }"}, {Random({kU8, {40, 60}})});
  Add({"warp { sampling { interpolation: CUBIC } }"},
      {Random({kF32, {5, 6}}), ArrayOf({kF64, {3, 3}}, {1, 0.1, 0, 0, 1, 0, 0.01, 0.3, 1})});
  Add({"remap { sampling { interpolation: NEAREST } }"},
      {image, Random({kF32, {3, 35, 2}}, -2, 12)});
  Add({"resize { filter: LINEAR width: 35 height: 9 }", "transpose { perm: [2, 0, 1] }"}, {image});
  Add({"resize { filter: CUBIC_ANTIALIAS width: 35 height: 13 fit: CONTAIN }"}, {image});
  Add({"resize { filter: LINEAR_ANTIALIAS width: 5 height: 3 }", "normalize {}"}, {image});
  Add({"resize { filter: AREA width: 4 height: 3 }"}, {deep});
  Add({"crop { x: -1 y: -1 width: 35 height: 9 fill: 3 }", "convert { dtype: FLOAT32 }"}, {image});
  Add({"convert_color { source: RGB target: GRAY }"}, {image});
  Add({"convert_color { source: NV12 target: BGRA }"}, {Random({kU8, {6, 34}})});
  Add({"filter2d { kernel: [0.25, 0.5, 0.3] kernel_width: 3 }"}, {image});
}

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

void OclgrindTest::AddConvolution(const char* fields, DataType dtype, int64_t channels,
                                  int64_t groups) {
  const auto filled = [&](const Shape& shape, int64_t value) {
    return Generate({dtype, shape}, [&](const Shape&) { return static_cast<double>(value); });
  };
  Array expected = filled({1, 5, 5, 5}, 9 * channels / groups + 1);
  expected.tolerance = 0.1;
  Add({StrCat("conv2d { groups: ", groups, " ", fields, " }")},
      {filled({1, channels, 7, 7}, 1), filled({5, channels / groups, 3, 3}, 1), filled({5}, 1)},
      expected);
}

TEST_F(OclgrindTest, FindsNothingInAnyKernel) {
  std::set<std::string> unused = absl::StrSplit(PIXMILL_KERNEL_NAMES, ',');
  const auto run = [&](const Tuning& tuning) {
    const CheckOptions options{.tuning = tuning, .guarded = false, .decoder = Decoder::kDevice};
    for (const Outcome& outcome : Check(options).outcomes) {
      for (const KernelSpec& kernel : outcome.kernels) unused.erase(kernel.name);
    }
  };
  AddMoves();
  AddArithmetic();
  AddImages();
  AddConvolution("algorithm: WINOGRAD_2X2", kF32, 3);
  AddConvolution("algorithm: DIRECT", kF16, 5);
  AddConvolution("", kF32, 5, 5);
  run({});
  // As on a CPU.
  Add({"transpose {}"}, {Random({kU8, {33, 35, 3}})});
  AddArithmetic();
  run(CpuForms());
  AddConvolution("algorithm: WINOGRAD_4X4", kF32, 3);
  run({{"conv.simd_vectors", 1}, {"conv.transform_group", 8}});
  std::mt19937 random(Seed());
  for (int round = 0; round < (WideSweep() ? 100 : 3); ++round) {
    AddJpegs(random, /*mutated=*/round % 9 != 0);
    run(round % 10 == 9 ? JpegForm(17, 128, 256) : JpegForm(9, 8, 8));
  }
  EXPECT_TRUE(Log().empty()) << Log().substr(0, 10000);
  EXPECT_TRUE(unused.empty()) << "add a case for " << testing::PrintToString(unused);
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
