// Everything that parses a client's or an operator's bytes, as functions for a fuzzer to call.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace pixmill::fuzz {

struct Target {
  // Gives whether the bytes were accepted. It aborts on a broken promise.
  bool (*run)(std::string_view bytes);
  // All of them are accepted.
  std::vector<std::string> (*seeds)();
};
using Targets = std::map<std::string, Target>;

Targets MessageTargets();
Targets FileTargets();
Targets ProfileTargets();
Targets ImageTargets();
Targets HttpTargets();

inline Targets AllTargets() {
  Targets targets = MessageTargets();
  targets.merge(FileTargets());
  targets.merge(ProfileTargets());
  targets.merge(ImageTargets());
  targets.merge(HttpTargets());
  return targets;
}

inline void Require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

}  // namespace pixmill::fuzz
