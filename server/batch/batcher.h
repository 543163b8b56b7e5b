// The batching policy. It has no threads and no clock: the caller locks, and says what time it is.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "server/base/clock.h"
#include "server/batch/fair_order.h"

namespace pixmill {

struct BatchPolicy {
  int max_batch_size = 256;
  // A batch stops growing at this much work; a larger item runs alone.
  int64_t max_batch_bytes = int64_t{256} << 20;
  // How long an unfilled batch stays open for others to join.
  Duration delay{};
};

// Items wait until a queue is free and asks for a batch, so batches grow by themselves under load.
template <typename Item>
class Batcher {
 public:
  explicit Batcher(const BatchPolicy& policy) : policy_(policy) {}

  // Items may share a batch if their `kind` and priority are equal and their `bytes` of work alike.
  // `bulk` items make batches of twice the bytes: a GPU that also runs a model loses time to each
  // switch between the two.
  void Add(std::string kind, int64_t bytes, Item item, Time now, const Flow& flow = {},
           bool bulk = false) {
    const int64_t room = bulk ? bytes / 2 : bytes;
    Line& line = lines_[{flow.priority, SizeClass(bytes), std::move(kind)}];
    line.entries.emplace(order_.Join(flow, bytes), Entry{std::move(item), bytes, room, now});
    line.arrivals.insert(now);
    line.room += room;
    ++size_;
  }

  // Of the batches that are ready and not below `lowest`, the one whose turn it is; or none.
  std::vector<Item> Take(Time now, Priority lowest = Priority::kLow) {
    auto next = lines_.end();
    for (auto line = FirstLine(lowest); line != lines_.end(); ++line) {
      if (ReadyAt(line->second) > now) continue;
      if (next == lines_.end() || order_.Before(line->second.turn(), next->second.turn())) {
        next = line;
      }
    }
    if (next == lines_.end()) return {};

    Line& line = next->second;
    const FairOrder::Turn turn = line.turn();
    std::vector<Item> batch;
    int64_t bytes = 0;
    int64_t room = 0;
    do {
      bytes += line.entries.begin()->second.bytes;
      room += line.entries.begin()->second.room;
      batch.push_back(Remove(line, line.entries.begin()));
    } while (!line.entries.empty() && std::ssize(batch) < policy_.max_batch_size &&
             room + line.entries.begin()->second.room <= policy_.max_batch_bytes);
    if (line.entries.empty()) lines_.erase(next);
    order_.Serve(turn, bytes, std::ssize(batch));
    if (size_ == 0) order_.Reset();
    return batch;
  }

  // Takes out the items that `unwanted` picks.
  template <typename Predicate>
  std::vector<Item> TakeIf(Predicate unwanted) {
    std::vector<Item> taken;
    for (auto& [key, line] : lines_) {
      for (auto next = line.entries.begin(); next != line.entries.end();) {
        const auto entry = next++;
        if (unwanted(entry->second.item)) taken.push_back(Remove(line, entry));
      }
    }
    std::erase_if(lines_, [](const auto& line) { return line.second.entries.empty(); });
    return taken;
  }

  // When Take() will next give a batch if nothing is added; nothing if no such item waits.
  std::optional<Time> NextReady(Priority lowest = Priority::kLow) {
    std::optional<Time> next;
    for (auto line = FirstLine(lowest); line != lines_.end(); ++line) {
      next = std::min(next.value_or(Time::max()), ReadyAt(line->second));
    }
    return next;
  }

  // For shutting down: from now on no batch waits for company.
  void StopDelaying() { policy_.delay = {}; }

  int64_t size() const { return size_; }

 private:
  struct Entry {
    Item item;
    int64_t bytes;
    // Of max_batch_bytes.
    int64_t room;
    Time arrived;
  };
  using Entries = std::map<FairOrder::Turn, Entry>;
  struct Line {
    Entries entries;
    std::multiset<Time> arrivals;
    int64_t room = 0;

    const FairOrder::Turn& turn() const { return entries.begin()->first; }
  };
  using Lines = std::map<std::tuple<Priority, int, std::string>, Line>;

  // Keeps small requests from waiting on large ones. All under 8 MiB are alike, since they take
  // less time than a launch and its transfers' set-up; above that, classes are a factor 4 wide.
  static int SizeClass(int64_t bytes) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes) >> 23) + 1) / 2;
  }

  typename Lines::iterator FirstLine(Priority lowest) {
    return lines_.lower_bound({lowest, 0, ""});
  }

  Item Remove(Line& line, typename Entries::iterator position) {
    Entry entry = std::move(line.entries.extract(position).mapped());
    line.arrivals.erase(line.arrivals.find(entry.arrived));
    line.room -= entry.room;
    --size_;
    return std::move(entry.item);
  }

  Time ReadyAt(const Line& line) const {
    const bool full =
        std::ssize(line.entries) >= policy_.max_batch_size || line.room >= policy_.max_batch_bytes;
    return *line.arrivals.begin() + (full ? Duration{} : policy_.delay);
  }

  BatchPolicy policy_;
  FairOrder order_;
  Lines lines_;
  int64_t size_ = 0;
};

}  // namespace pixmill
