// What an operator draws a random step from. Make each draw a statement of its own, since compilers
// differ in the order of arguments.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "tests/support/array.h"

namespace pixmill::test {

// Gives a number from 0 up to, but not including, `count`.
using Pick = std::function<int(int count)>;

struct GraphOptions {
  int longest_side = 40;
  // Off keeps to RGB bytes and the usual filters, which need few programs.
  bool every_variant = false;
};

class StepDraw {
 public:
  // `earlier` names the tensors so far. `arrays`, the request's inputs, must outlive this.
  StepDraw(const Pick& pick, const GraphOptions& options, std::vector<std::string> earlier,
           const std::string& input_name, TensorDesc input, std::vector<Array>& arrays);

  // The step's first input: of rank 2 to 4, and not empty.
  const TensorDesc& input() const { return input_; }
  // Its last axis, or 1 if that is too long to hold channels.
  int64_t channels() const;

  int Below(int count) { return pick_(count); }
  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Below(static_cast<int>(values.size()))];
  }
  // For a choice that changes the program: without every_variant, one of the first `usual`.
  template <typename T>
  T OneOf(std::initializer_list<T> values, int usual) {
    return options_.every_variant ? OneOf(values) : values.begin()[Below(usual)];
  }
  double Number(double lowest, double highest);
  // "[1,2,3] "
  std::string Numbers(int64_t count, double lowest, double highest);
  // " width: 1 height: 2 "
  std::string Size();
  // "dtype: UINT8", at times with a quantization.
  std::string ResultType();

  // Gives the step a further input, which the request brings. Zeros stand for any values.
  void AddInput(Array array);
  // Likewise, one of the last few tensors.
  void AddEarlierTensor();
  // Swaps the first two, or not.
  void ShuffleInputs();
  // The step reads `array` in place of the usual image, and so can only be the graph's first.
  void ReplaceImage(Array array);

  const std::vector<std::string>& input_names() const { return input_names_; }
  bool must_be_first() const { return must_be_first_; }

 private:
  const Pick& pick_;
  GraphOptions options_;
  std::vector<std::string> earlier_;
  std::vector<std::string> input_names_;
  TensorDesc input_;
  std::vector<Array>& arrays_;
  bool must_be_first_ = false;
};

}  // namespace pixmill::test
