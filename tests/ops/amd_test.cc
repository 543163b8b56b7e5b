// Compiles for AMD's GPUs the kernels that the operators' typical cases use there, and runs none.
// `./dev.sh compile-amd` sets PIXMILL_AMD_COMPILER to a folder with clang and ROCm's device
// libraries.
#include <cstdlib>
#include <future>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_split.h"
#include "kernels/lib/pixel_program.h"
#include "server/base/files.h"
#include "server/device/kernel_source.h"
#include "server/device/tuning.h"
#include "server/plan/builder.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

DeviceTraits AmdTraits() {
  return {.gpu = true,
          .compute_units = 104,
          .local_bytes = 64 << 10,
          .tuning = TuningTable::Load({})->Lookup(true, "Advanced Micro Devices, Inc.", "")};
}

std::map<std::string, KernelSpec> KernelsOnAmd() {
  const DeviceTraits traits = AmdTraits();
  std::map<std::string, KernelSpec> kernels = {{"speed", {"speed", 256, ""}}};
  for (const Case& request : TypicalCases()) {
    const std::unique_ptr<PlannedCase> planned = StartPlanning(request).value();
    planned->planner->set_way_chooser([](const Offer& /*offer*/) { return Way::kDevice; });
    const Plan plan = planned->planner->Next(traits).value();
    for (const Launch& launch : plan.launches) kernels[launch.kernel.Key()] = launch.kernel;
  }
  return kernels;
}

// Each tiling, type and layout of conv_product, with no program and with the largest interpreter.
std::vector<KernelSpec> ProductVariants() {
  constexpr int kAllSteps = kArithmeticSteps | kChoosingSteps | kPowerSteps | kActivationSteps;
  const int buffers = AmdTraits().Tuned("conv.buffers");
  std::vector<KernelSpec> variants;
  for (const auto& [rows, long_sum] : {std::pair{64, false}, {64, true}, {128, false}}) {
    for (const DataType dtype : {DataType::kFloat32, DataType::kFloat16}) {
      for (int flags = 0; flags < 8; ++flags) {
        const bool program = (flags & 4) != 0;
        variants.push_back(Kernel("conv_product", 128,
                                  {{"ROWS", rows},
                                   {"LONG_SUM", long_sum},
                                   {"BUFFERS", buffers},
                                   {"SRC", dtype},
                                   {"PACKED", (flags & 1) != 0},
                                   {"VECTOR_STORES", (flags & 2) != 0},
                                   {"STEPS", program ? kAllSteps : 0},
                                   {"CHAIN", 0},
                                   {"TENSOR", program ? static_cast<int>(dtype) : 0},
                                   {"DENSE_TENSOR", 0}}));
      }
    }
  }
  return variants;
}

// The number after the last `label` in the compiler's output, or -1.
int Reported(const std::string& output, const std::string& label) {
  const size_t at = output.rfind(label);
  return at == std::string::npos ? -1 : std::stoi(output.substr(at + label.size(), 16));
}

// Gives the compiler's complaints, or how the kernel wastes the GPU, or nothing.
std::string FaultsOf(const std::string& source, const KernelSpec& kernel, const std::string& gpu) {
  const char* compiler = std::getenv("PIXMILL_AMD_COMPILER");
  if (compiler == nullptr) return "PIXMILL_AMD_COMPILER is not set";
  const std::string stem = StrCat(testing::TempDir(), "pixmill-", gpu, "-", getpid());
  if (!ReplaceFile(stem + ".cl", source).ok()) return "cannot write " + stem;
  const std::string command = StrCat(
      R"("$PIXMILL_AMD_COMPILER/bin/clang-19" --rocm-device-lib-path="$PIXMILL_AMD_COMPILER/lib/amdgcn/bitcode")",
      " --no-default-config -target amdgcn-amd-amdhsa -mcpu=", gpu, " -D__OPENCL_VERSION__=200",
      " -O3 -S -w -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt -DGROUP=", kernel.group_size,
      kernel.options, " -o - '", stem, ".cl' >'", stem, ".s' 2>&1");
  const int status = std::system(command.c_str());
  const std::string output = ReadFile(stem + ".s").value_or("");
  for (const char* extension : {".cl", ".s"}) std::filesystem::remove(stem + extension);
  if (status != 0) return "it does not compile: " + output.substr(0, 2000);
  // Scalar registers spill into vector ones, which costs no memory traffic.
  const int spills = Reported(output, ".vgpr_spill_count:");
  if (spills < 0) return "the compiler reports no count of spills";
  if (spills > 0) return StrCat("it spills ", spills, " registers");
  if (kernel.name != "conv_product") return "";
  // A wave that is alone leaves its SIMD idle whenever it waits.
  const int waves = Reported(output, "; Occupancy:");
  if (waves < 2) return StrCat("its waves per SIMD are ", waves);
  const int scratch = Reported(output, "; ScratchSize:");
  return scratch == 0 ? "" : StrCat("it keeps ", scratch, " bytes in scratch memory");
}

TEST(AmdTest, TheRequestsReachEveryKernel) {
  std::set<std::string> unused = absl::StrSplit(PIXMILL_KERNEL_NAMES, ',');
  for (const char* for_cpus : {"conv_product_simd", "transpose_blocks"}) unused.erase(for_cpus);
  for (const auto& [key, kernel] : KernelsOnAmd()) unused.erase(kernel.name);
  EXPECT_TRUE(unused.empty()) << "no operator has a typical case for "
                              << testing::PrintToString(unused);
}

TEST(AmdTest, EveryKernelCompilesWithoutSpills) {
  const std::map<std::string, KernelSpec> kernels = KernelsOnAmd();
  const auto compile_all = [&](const char* gpu) {
    for (const auto& [key, kernel] : kernels) {
      EXPECT_EQ(FaultsOf(KernelSource(kernel.name).value(), kernel, gpu), "") << gpu << " " << key;
    }
  };
  auto other = std::async(std::launch::async, compile_all, "gfx90a");
  compile_all("gfx1100");
  other.get();
  std::printf("%zu programs for each GPU\n", kernels.size());
}

TEST(AmdTest, EveryProductHasTwoWavesPerSimd) {
  const std::string source = KernelSource("conv_product").value();
  for (const KernelSpec& kernel : ProductVariants()) {
    EXPECT_EQ(FaultsOf(source, kernel, "gfx90a"), "") << kernel.Key();
  }
}

TEST(AmdTest, ShowsErrorsAndSpills) {
  const std::string hoarder = R"(
      kernel __attribute__((amdgpu_num_vgpr(32))) void hoard(volatile global float* values) {
        float kept[48];
        _Pragma("unroll") for (int i = 0; i < 48; ++i) kept[i] = values[i + get_local_id(0)];
        _Pragma("unroll") for (int i = 0; i < 48; ++i) values[i] = kept[47 - i];
      })";
  EXPECT_TRUE(FaultsOf(hoarder, {}, "gfx1100").starts_with("it spills"));
  EXPECT_TRUE(FaultsOf("kernel void", {}, "gfx90a").starts_with("it does not compile"));
}

}  // namespace
}  // namespace pixmill::test
