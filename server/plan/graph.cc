#include "server/plan/graph.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "server/plan/mixing.h"
#include "server/plan/padding.h"
#include "server/plan/source_files.h"

namespace pixmill {
namespace {

using Names = std::map<std::string_view, int>;

// Finding the steps of each takes a pass over the graph.
constexpr int kMostInTiles = 64;

std::string OpName(const v1::Step& step) {
  const auto* field = v1::Step::descriptor()->FindFieldByNumber(step.op_case());
  return field == nullptr ? "" : field->name();
}

Status ResolveChances(Graph::Node& node) {
  const v1::Step& step = *node.step;
  const bool reads_file = node.op->reads == Operator::Reads::kFile;
  if (step.has_probability()) {
    if (reads_file || node.op->open_ended) {
      return BadRequest("probability: a step that reads or makes a file cannot be skipped; ",
                        "use one_of");
    }
    if (!(step.probability() >= 0 && step.probability() <= 1)) {
      return BadRequest("probability must be from 0 to 1, not ", step.probability());
    }
  }
  if (step.parameters().empty()) return OkStatus();
  if (reads_file) return BadRequest("parameters: a step that reads a file takes none");
  ASSIGN_OR_RETURN(node.varying, VaryingStep::Make(step));
  return OkStatus();
}

Status CheckLayout(const Graph::Node& node) {
  const v1::Step::Layout layout = node.step->layout();
  if (!v1::Step::Layout_IsValid(layout)) return BadRequest("layout ", layout, " is unknown");
  if (layout == v1::Step::LAYOUT_UNSPECIFIED || node.op->images != 0) return OkStatus();
  return BadRequest("layout is only for operators that take images");
}

Status ResolveFormulas(Graph::Node& node) {
  if (node.step->formulas().empty() && node.step->measured_inputs() == 0) return OkStatus();
  const Operator& op = *node.op;
  if (node.IsRandom() || op.lower == nullptr || op.open_ended || node.step->has_in_tiles() ||
      op.reads == Operator::Reads::kFile || op.reads == Operator::Reads::kSizes) {
    return BadRequest("formulas and measured_inputs are not for this operator or a random step");
  }
  ASSIGN_OR_RETURN(node.formulas, Formulas::Make(*node.step, std::ssize(node.inputs)));
  return OkStatus();
}

// `tensor` is the number of this step's output.
Status Resolve(Graph::Node& node, int tensor, int input_count, const Operators& operators,
               Names& names) {
  const v1::Step& step = *node.step;
  if (step.op_case() == v1::Step::OP_NOT_SET) {
    return BadRequest("the step has no operator, or one that this daemon does not know");
  }
  const auto op = operators.find(step.op_case());
  if (op == operators.end()) return BadRequest("this daemon does not have the operator");
  node.op = &op->second;

  for (const std::string& name : step.inputs()) {
    const auto found = names.find(name);
    if (found == names.end()) {
      return BadRequest("inputs: ", Quote(name), " is not a request input or an earlier step");
    }
    node.inputs.push_back(found->second);
  }
  if (step.inputs().empty()) {
    if (tensor == input_count && input_count != 1) {
      return BadRequest("inputs must be named, since the request has ", input_count);
    }
    node.inputs.push_back(tensor - 1);
  }
  if (step.measured_inputs() < 0 || step.measured_inputs() >= std::ssize(node.inputs)) {
    return BadRequest("measured_inputs ", step.measured_inputs(), " must be from 0 to ",
                      node.inputs.size() - 1);
  }
  const int count = static_cast<int>(node.inputs.size()) - step.measured_inputs();
  if (count < node.op->min_inputs || count > node.op->max_inputs) {
    return BadRequest(
        "inputs: takes ", node.op->min_inputs,
        node.op->max_inputs > node.op->min_inputs ? StrCat(" to ", node.op->max_inputs) : "",
        ", not ", count);
  }
  if (node.op->reads == Operator::Reads::kSizes && count > 1 && node.inputs[1] >= input_count) {
    return BadRequest("inputs: the sizes must come with the request, not from a step");
  }
  if (!step.name().empty() && !names.emplace(step.name(), tensor).second) {
    return BadRequest("name ", Quote(step.name()), " is taken by an input or an earlier step");
  }
  RETURN_IF_ERROR(CheckLayout(node));
  RETURN_IF_ERROR(ResolveChances(node));
  return ResolveFormulas(node);
}

bool IsJoined(const Graph& graph, int tensor) {
  return tensor >= graph.input_count && graph.nodes[tensor - graph.input_count].joined;
}

}  // namespace

void Graph::FindRandomSteps() {
  is_random = std::ranges::any_of(nodes, &Node::IsRandom);
  if (!is_random) return;
  random_kind = "?";  // No kernel's name starts so.
  for (const Node& node : nodes) absl::StrAppend(&random_kind, " ", node.step->op_case());
}

StatusOr<Graph> ResolveGraph(const v1::RunRequest& request,
                             const std::vector<std::string>& input_names,
                             const Operators& operators, const Limits& limits) {
  if (request.steps().empty()) return BadRequest("the request has no steps");
  if (request.steps_size() > limits.max_steps) {
    return OverLimit(request.steps_size(), " steps are over max-steps (", limits.max_steps, ")");
  }
  // Each step can be both returned and kept.
  if (request.outputs_size() > 2 * limits.max_steps) {
    return OverLimit("outputs: ", request.outputs_size(), " are over twice max-steps (",
                     limits.max_steps, ")");
  }
  if (std::ranges::count_if(request.steps(), &v1::Step::has_in_tiles) > kMostInTiles) {
    return OverLimit("the request's in_tiles steps are over the fixed limit of ", kMostInTiles);
  }
  Graph graph{.operators = &operators, .input_count = static_cast<int>(input_names.size())};
  Names names;
  for (int i = 0; i < graph.input_count; ++i) names.emplace(input_names[i], i);

  // Steps that read files do not count, so that a file and its pixels get the same draws.
  int drawing_index = 0;
  for (int i = 0; i < request.steps_size(); ++i) {
    Graph::Node node{.step = &request.steps(i),
                     .op_name = OpName(request.steps(i)),
                     .drawing_index = drawing_index};
    const Status status = Resolve(node, graph.input_count + i, graph.input_count, operators, names);
    if (!status.ok()) return AtStep(i, node.op_name, status);
    // These draw alike wherever they stand, so that masks and targets are mixed as their images
    // are.
    if (MixesRows(*node.step)) node.drawing_index = -node.step->op_case();
    graph.is_traced |= node.op->follow != nullptr;
    if (node.op->reads != Operator::Reads::kFile) ++drawing_index;
    node.joined =
        node.step->has_join_rows() || (PassesJoinOn(*node.step) && IsJoined(graph, node.inputs[0]));
    if (PadToOf(*node.step).largest()) graph.pads_to_largest.push_back(i);
    graph.nodes.push_back(std::move(node));
  }

  graph.FindRandomSteps();
  graph.is_traced |= request.report_placements();
  if (graph.is_traced) graph.input_names = input_names;

  const Graph::Output last{graph.input_count + request.steps_size() - 1,
                           request.steps().rbegin()->name()};
  for (const v1::Output& wanted : request.outputs()) {
    Graph::Output output = last;
    if (!wanted.name().empty()) {
      const auto found = names.find(wanted.name());
      if (found == names.end() || found->second < graph.input_count) {
        return BadRequest("outputs: no step is named ", Quote(wanted.name()));
      }
      output = {found->second, wanted.name()};
    }
    if (!wanted.label().empty()) output.name = wanted.label();
    if (wanted.quality() != 0) {
      return BadRequest("outputs: quality is for a pipeline; give it to the encode step instead");
    }
    output.keep = wanted.keep();
    output.shared = wanted.has_shared();
    if (output.keep && output.shared) return BadRequest("outputs: set keep or shared, not both");
    graph.outputs.push_back(std::move(output));
  }
  if (graph.outputs.empty()) graph.outputs.push_back(last);
  RETURN_IF_ERROR(AddSourceFiles(graph));
  for (Graph::Output& output : graph.outputs) output.joined = IsJoined(graph, output.tensor);
  graph.FindTiledSteps();
  return graph;
}

}  // namespace pixmill
