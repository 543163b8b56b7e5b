#pragma once

#include <string>
#include <vector>

#include "tests/support/op_tester.h"

namespace pixmill::test {

inline constexpr const char* kSame = " pads: [1, 1, 1, 1] ";

inline std::string Conv(const std::string& fields) { return StrCat("conv2d { ", fields, " }"); }

class Conv2dTest : public OpTest {
 protected:
  Array Noise(const Shape& shape, DataType dtype = kF32) { return Random({dtype, shape}, -1, 1); }

  void AddConv(const std::string& fields, const std::vector<Array>& inputs) {
    Add({Conv(fields)}, inputs);
  }

  // With a bias.
  void AddConv(const std::string& fields, const Shape& x, const Shape& weights,
               DataType dtype = kF32) {
    AddConv(fields, {Noise(x, dtype), Noise(weights, dtype), Noise({weights[0]}, dtype)});
  }
};

}  // namespace pixmill::test
