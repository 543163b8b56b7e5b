// libFuzzer's entry points: `PIXMILL_FUZZ_TARGET=NAME fuzzer [OPTION...] CORPUS_FOLDER`.
#include <filesystem>
#include <fstream>

#include "tests/fuzz/targets.h"

namespace {
pixmill::fuzz::Target target;
}

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const pixmill::fuzz::Targets targets = pixmill::fuzz::AllTargets();
  const char* name = std::getenv("PIXMILL_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) {
    for (const auto& known : targets) std::puts(known.first.c_str());
    std::exit(name == nullptr ? 0 : 2);
  }
  target = targets.at(name);
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : target.seeds()) {
    std::ofstream(corpus / ("seed" + std::to_string(number++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  target.run({data, size});
  return 0;
}
