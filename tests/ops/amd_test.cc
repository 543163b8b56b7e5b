// Compiles for AMD's GPUs the kernels that the operators' typical cases use there, and runs none.
// `./dev.sh compile-amd` sets PIXMILL_AMD_COMPILER to a folder with clang and ROCm's device
// libraries.
#include <cstdlib>
#include <future>
#include <map>
#include <regex>
#include <set>

#include "absl/strings/str_split.h"
#include "server/base/files.h"
#include "server/device/kernel_source.h"
#include "server/device/tuning.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

std::map<std::string, KernelSpec> KernelsOnAmd() {
  const DeviceTraits traits{
      .gpu = true,
      .compute_units = 104,
      .local_bytes = 64 << 10,
      .tuning = TuningTable::Load({})->Lookup(true, "Advanced Micro Devices, Inc.", "")};
  std::map<std::string, KernelSpec> kernels = {{"speed", {"speed", 256, ""}}};
  for (const Case& request : TypicalCases()) {
    const std::unique_ptr<PlannedCase> planned = StartPlanning(request).value();
    planned->planner->set_way_chooser([](const Offer& /*offer*/) { return Way::kDevice; });
    const Plan plan = planned->planner->Next(traits).value();
    for (const Launch& launch : plan.launches) kernels[launch.kernel.Key()] = launch.kernel;
  }
  return kernels;
}

// Gives the compiler's complaints, or how many registers spill, or nothing.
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
  static const std::regex kSpills(R"(\.vgpr_spill_count: +(\d+))");
  const std::string metadata =
      output.substr(std::min(output.find(".amdgpu_metadata"), output.size()));
  std::smatch count;
  if (!std::regex_search(metadata, count, kSpills))
    return "the compiler reports no count of spills";
  return count[1] == "0" ? "" : StrCat("it spills ", count[1].str(), " registers");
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
