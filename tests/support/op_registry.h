// What an operator's test file tells the tests that cover every operator.
//
//   const Registration kFlip("flip", {.reference = FlipReference,
//                                     .draw = DrawFlip,
//                                     .examples = FlipExamples});
#pragma once

#include <map>
#include <string>
#include <vector>

#include "pixmill/v1/ops.pb.h"
#include "tests/support/op_tester.h"
#include "tests/support/reference.h"
#include "tests/support/step_draw.h"

namespace pixmill::test {

// A case too large to have values.
struct Sketch {
  std::vector<std::string> steps;
  std::vector<TensorDesc> inputs;
};

struct RegisteredOp {
  // The output of a valid step, with the contract's tolerance. Codecs have none, and neither
  // have the operators that only draw other steps or choose an input.
  Array (*reference)(const v1::Step& step, const Inputs& inputs) = nullptr;
  // It computes nothing, so the reference may give it inexact values.
  bool only_moves = false;
  // The fields of a random step, in text format, for the fusion and batching tests. If they do not
  // suit the input, another step is drawn.
  std::string (*draw)(StepDraw& draw) = nullptr;
  // A few small cases that reach each of its kernels. They run under Oclgrind, and the fuzzer and
  // the work sweep start from them.
  std::vector<Case> (*examples)() = nullptr;
  // Optional, in place of the examples: everyday cases, which are planned but not run. The default
  // --max-work must allow them, and their kernels must compile for AMD's GPUs.
  std::vector<Case> (*typical)() = nullptr;
  // Optional: what would take minutes, so that the default --max-work must refuse it.
  std::vector<Sketch> (*extremes)() = nullptr;
};

struct Registration {
  // `name` is the field's in Step.
  Registration(const std::string& name, const RegisteredOp& op);
};

const std::map<v1::Step::OpCase, RegisteredOp>& RegisteredOps();
const std::string& OpName(v1::Step::OpCase op_case);
// Of every operator.
std::vector<Case> TypicalCases();

// Each chain of steps on an RGB photo of bytes, and on one of floats.
std::vector<Case> OnPhotos(std::initializer_list<std::initializer_list<std::string>> chains);

}  // namespace pixmill::test
