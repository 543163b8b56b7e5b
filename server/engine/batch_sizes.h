// For a batch call whose items depend on each other's sizes: it pads them to the largest, or joins
// their rows. The items are measured before they run, from their files' headers.
#pragma once

#include <optional>
#include <vector>

#include "server/engine/inputs.h"

namespace pixmill {

struct ItemSizes {
  // Planner::sizes_to_pad().
  std::vector<int64_t> to_pad;
  // Of each output; all 0 if the item will fail. Unset if some step must run first.
  std::optional<std::vector<int64_t>> row_bytes;
};

// `ticket` counts the memory that this takes meanwhile. Without room, the item stays unmeasured.
ItemSizes MeasureItem(std::shared_ptr<const Graph> graph, const StatusOr<Inputs>& inputs,
                      const DrawKey& key, const std::vector<int64_t>& largest, const Limits& limits,
                      Admission::Ticket& ticket);

// The sizes that the items are padded to. They are a guess until a run confirms them, since the
// largest item may yet fail, or may not have been measured. The caller locks.
class LargestSizes {
 public:
  // `least` are the request's lower bounds, if it has any.
  static StatusOr<LargestSizes> For(const Graph& graph, std::vector<int64_t> least);

  const std::vector<int64_t>& in_use() const { return in_use_; }
  // Notes one item's. False if they are over those in use.
  bool Add(const std::vector<int64_t>& to_pad);
  // Takes the largest of those added since the last call into use, and says if that is a change.
  StatusOr<bool> Update();

 private:
  std::vector<int64_t> least_;
  std::vector<int64_t> in_use_;
  std::optional<std::vector<int64_t>> found_;
  int64_t changes_left_ = 0;
};

}  // namespace pixmill
