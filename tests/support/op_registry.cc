#include "tests/support/op_registry.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iterator>

namespace pixmill::test {
namespace {

// By name, since protobuf's descriptors may not exist before main().
std::multimap<std::string, RegisteredOp>& Registrations() {
  static std::multimap<std::string, RegisteredOp> registrations;
  return registrations;
}

std::map<v1::Step::OpCase, RegisteredOp> ByCase() {
  std::map<v1::Step::OpCase, RegisteredOp> ops;
  for (const auto& [name, op] : Registrations()) {
    const auto* field = v1::Step::descriptor()->FindFieldByName(name);
    if (field == nullptr || op.draw == nullptr || op.examples == nullptr ||
        !ops.emplace(static_cast<v1::Step::OpCase>(field->number()), op).second) {
      std::fprintf(stderr, "%s must be a field of Step, registered once, with draw and examples\n",
                   name.c_str());
      std::exit(EXIT_FAILURE);
    }
  }
  return ops;
}

}  // namespace

Registration::Registration(const std::string& name, const RegisteredOp& op) {
  Registrations().emplace(name, op);
}

const std::map<v1::Step::OpCase, RegisteredOp>& RegisteredOps() {
  static const std::map<v1::Step::OpCase, RegisteredOp> ops = ByCase();
  return ops;
}

const std::string& OpName(v1::Step::OpCase op_case) {
  return v1::Step::descriptor()->FindFieldByNumber(op_case)->name();
}

std::vector<Case> TypicalCases() {
  std::vector<Case> cases;
  for (const auto& [op_case, op] : RegisteredOps()) {
    std::ranges::move(op.typical != nullptr ? op.typical() : op.examples(),
                      std::back_inserter(cases));
  }
  return cases;
}

std::vector<Case> OnPhotos(std::initializer_list<std::initializer_list<std::string>> chains) {
  std::vector<Case> cases;
  for (const DataType dtype : {kU8, kF32}) {
    for (const auto& steps : chains) cases.push_back({steps, {Zeros({dtype, {300, 400, 3}})}});
  }
  return cases;
}

}  // namespace pixmill::test
