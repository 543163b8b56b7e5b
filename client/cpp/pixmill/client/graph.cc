#include "pixmill/client/graph.h"

#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace pixmill::client {
namespace {

v1::Tensor TensorFor(const Handle& handle) {
  v1::Tensor tensor;
  tensor.set_handle(handle.id);
  return tensor;
}

absl::Status InputError(const std::string& name, const char* what) {
  return absl::InvalidArgumentError(absl::StrCat("input \"", absl::CEscape(name), "\" ", what));
}

}  // namespace

// A step if it has operands, else a constant if it has one, else an input.
struct Graph::Node {
  std::vector<Graph> operands;
  v1::Step step;
  std::optional<absl::StatusOr<v1::Tensor>> constant;
  OwnedHandle owned;
  std::string input;
};

class Graph::Builder {
 public:
  explicit Builder(std::map<std::string, v1::Tensor> inputs) : inputs_(std::move(inputs)) {}

  absl::StatusOr<v1::RunRequest> Build(const std::vector<Graph>& outputs) {
    if (outputs.empty()) return absl::InvalidArgumentError("a request needs an output");
    for (const Graph& output : outputs) {
      if (output.node_->operands.empty())
        return absl::InvalidArgumentError("an output has no step");
      request_.add_outputs()->set_name(NameOf(*output.node_));
    }
    for (auto& [name, tensor] : inputs_) {
      if (!used_.contains(name)) status_.Update(InputError(name, "is not in the graph"));
      (*request_.mutable_inputs())[name] = std::move(tensor);
    }
    if (!status_.ok()) return status_;
    return std::move(request_);
  }

 private:
  // Adds the node to the request, after what it reads.
  std::string NameOf(const Node& node) {
    if (const auto known = names_.find(&node); known != names_.end()) return known->second;
    if (node.operands.empty() && !node.constant) {
      if (!inputs_.contains(node.input)) status_.Update(InputError(node.input, "was not given"));
      return *used_.insert(node.input).first;
    }
    v1::Step step = node.step;
    step.clear_inputs();
    for (const Graph& operand : node.operands) step.add_inputs(NameOf(*operand.node_));
    std::string name = node.constant ? absl::StrCat("constant", request_.inputs_size())
                                     : absl::StrCat("step", request_.steps_size());
    while (inputs_.contains(name)) name += '_';
    if (!node.constant) {
      step.set_name(name);
      *request_.add_steps() = std::move(step);
    } else if (node.constant->ok()) {
      (*request_.mutable_inputs())[name] = **node.constant;
    } else {
      status_.Update(node.constant->status());
    }
    return names_[&node] = name;
  }

  std::map<std::string, v1::Tensor> inputs_;
  std::set<std::string> used_;
  std::map<const Node*, std::string> names_;
  v1::RunRequest request_;
  absl::Status status_;
};

absl::StatusOr<v1::RunRequest> BuildRequest(const std::vector<Graph>& outputs,
                                            std::map<std::string, v1::Tensor> inputs) {
  return Graph::Builder(std::move(inputs)).Build(outputs);
}

Graph Graph::Input(std::string name) {
  return Graph(std::make_shared<const Node>(Node{.input = std::move(name)}));
}

Graph::Graph(v1::Tensor tensor) : Graph(absl::StatusOr<v1::Tensor>(std::move(tensor))) {}

Graph::Graph(absl::StatusOr<v1::Tensor> tensor)
    : node_(std::make_shared<const Node>(Node{.constant = std::optional(std::move(tensor))})) {}

Graph::Graph(const Handle& handle) : Graph(TensorFor(handle)) {}

Graph::Graph(const OwnedHandle& handle)
    : node_(std::make_shared<const Node>(
          Node{.constant = TensorFor(handle ? *handle : Handle()), .owned = handle})) {}

Graph Graph::With(const v1::Step& change) const {
  if (node_->operands.empty()) {
    return absl::StatusOr<v1::Tensor>(absl::InvalidArgumentError(
        "WithProbability(), WithLayout() and Vary() must follow a step"));
  }
  Node changed = *node_;
  changed.step.MergeFrom(change);
  return Graph(std::make_shared<const Node>(std::move(changed)));
}

Graph Graph::WithProbability(double probability) const {
  v1::Step change;
  change.set_probability(probability);
  return With(change);
}

Graph Graph::WithLayout(v1::Step::Layout layout) const {
  v1::Step change;
  change.set_layout(layout);
  return With(change);
}

Graph Graph::Vary(const std::string& field, Parameter parameter) const {
  v1::Step change;
  parameter.set_field(field);
  *change.add_parameters() = std::move(parameter);
  return With(change);
}

Graph Graph::Then(v1::Step step, const std::vector<Graph>& others) const {
  std::vector<Graph> operands = {*this};
  operands.insert(operands.end(), others.begin(), others.end());
  return Graph(std::make_shared<const Node>(Node{std::move(operands), std::move(step)}));
}

}  // namespace pixmill::client
