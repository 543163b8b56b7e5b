#pragma once

#include <functional>

#include "tests/support/op_tester.h"

namespace pixmill::test {

// Gives a number from 0 up to, but not including, `count`.
using Pick = std::function<int(int count)>;

struct GraphOptions {
  int longest_side = 40;
  // Off keeps to RGB bytes and the usual filters, which need few programs.
  bool every_variant = false;
};

// A valid graph of two to six steps, named "s0" and so on, with inputs of zeros. It has no codecs.
Case RandomGraph(const Pick& pick, const GraphOptions& options);

}  // namespace pixmill::test
