// Finds valid requests of extreme shapes and parameters for any operator, from its message's
// descriptor and the examples that it registers.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "server/plan/operator.h"

namespace pixmill::test {

struct Candidate {
  struct Input {
    TensorDesc desc;
    // Whether its first axis is the one that is contiguous in memory.
    bool reversed = false;
  };

  v1::Step step;
  std::vector<Input> inputs;
  // How often the step runs, each time on its own output.
  int repeats = 1;
  // For whatever else the caller must choose, such as a file.
  uint32_t choice = 0;
};

std::string Summary(const Candidate& candidate);

// Gives a name for the way that a candidate would run, or nothing if it is not valid.
using Classifier = std::function<std::optional<std::string>(const Candidate&)>;

// Shows `classify` random candidates, and small changes of valid ones, until `count` were valid or
// it is hopeless. Rare classes get as many changes as common ones.
void ExploreCandidates(v1::Step::OpCase op_case, const Operator& op, int count,
                       std::mt19937& random, const Classifier& classify);

}  // namespace pixmill::test
