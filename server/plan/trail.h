// The motions of one item's steps, from which its placements are worked out.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/plan/graph.h"

namespace pixmill {

struct Route;

// Its entries are numbered: the request's inputs first, then one for each motion. Copies share
// them.
class Trail {
 public:
  struct Entry;

  // Both give the new entry.
  int AddInput(const Shape& shape);
  // `inputs` are entries, and `shape` is that of the result.
  int Add(int step, Motion motion, std::span<const int> inputs, const Shape& shape);
  int size() const { return static_cast<int>(entries_.size()); }
  // Roughly, in memory.
  size_t Bytes() const;

  // How the entry's pixels came from a request input. It points into this trail.
  StatusOr<Route> RouteTo(const Graph& graph, int entry) const;
  // `outputs` has the entry of each of the graph's outputs.
  void Describe(const Graph& graph, std::span<const int> outputs, v1::Report& report) const;

 private:
  std::vector<std::shared_ptr<const Entry>> entries_;
};

}  // namespace pixmill
