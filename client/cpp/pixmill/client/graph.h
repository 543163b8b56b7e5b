// A chainable builder of requests, with a method for each operator of ops.proto.
//
//   const Graph tensor = Graph::Input("photo")
//                            .Decode()
//                            .Resize(v1::Resize::LINEAR_ANTIALIAS, {.shorter_side = 256})
//                            .Crop(224, 224)
//                            .Transpose({2, 0, 1});
//   absl::StatusOr<v1::RunRequest> request = BuildRequest({tensor}, {{"photo", FileTensor(jpeg)}});
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "pixmill/client/graph_options.h"
#include "pixmill/client/tensor.h"
#include "pixmill/v1/service.pb.h"

namespace pixmill::client {

class Graph;

// A request for `outputs`, in that order. `inputs` has a tensor for each Graph::Input, and no
// other. A step that several outputs need runs once.
absl::StatusOr<v1::RunRequest> BuildRequest(const std::vector<Graph>& outputs,
                                            std::map<std::string, v1::Tensor> inputs = {});

// A tensor that steps will compute. A graph never changes: each method returns a new one, a step
// longer. Copies are cheap. The daemon checks the steps.
class Graph {
 public:
  // Stands for data that comes with each request.
  static Graph Input(std::string name = "input");

  // Data that is part of the graph. Unless it is a handle, it is sent with every request.
  // NOLINTBEGIN(google-explicit-constructor): so that a call reads x.Subtract(held).
  Graph(v1::Tensor tensor);
  Graph(absl::StatusOr<v1::Tensor> tensor);  // BuildRequest() returns its error.
  Graph(const Handle& handle);
  Graph(const OwnedHandle& handle);  // Which lasts as long as the graph.
  // NOLINTEND(google-explicit-constructor)

  // Any step, on this and then `others`. Its name and inputs are replaced.
  Graph Then(v1::Step step, const std::vector<Graph>& others = {}) const;

  // The last step, taken by this share of the items. The others skip it.
  Graph WithProbability(double probability) const;
  // The last step, with one of its numbers differing from item to item. `field` is as in ops.proto,
  // such as "sigma" or "mean[2]".
  Graph Vary(const std::string& field, Parameter parameter) const;
  // The last step, on images of this layout. It is for the operators that take images.
  Graph WithLayout(v1::Step::Layout layout) const;

  // A method for each operator, generated from ops.proto.
#include "pixmill/client/graph_methods.inc"

 private:
  struct Node;
  class Builder;
  friend absl::StatusOr<v1::RunRequest> BuildRequest(const std::vector<Graph>& outputs,
                                                     std::map<std::string, v1::Tensor> inputs);

  explicit Graph(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  // Merges `change` into the last step.
  Graph With(const v1::Step& change) const;

  std::shared_ptr<const Node> node_;
};

}  // namespace pixmill::client
