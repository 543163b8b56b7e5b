// The batching policy. It has no threads and no clock: the caller locks, and says what time it is.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/base/clock.h"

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

  // Items may share a batch if their `kind` is equal and their `bytes` of work are alike.
  void Add(std::string kind, int64_t bytes, Item item, Time now) {
    Line& line = lines_[{std::move(kind), SizeClass(bytes)}];
    line.entries.push_back({std::move(item), bytes, now, arrivals_++});
    line.bytes += bytes;
    ++size_;
  }

  // Of the batches that are ready, the one with the oldest item; empty if none is.
  std::vector<Item> Take(Time now) {
    auto oldest = lines_.end();
    for (auto line = lines_.begin(); line != lines_.end(); ++line) {
      if (ReadyAt(line->second) > now) continue;
      if (oldest == lines_.end() ||
          line->second.entries.front().order < oldest->second.entries.front().order) {
        oldest = line;
      }
    }
    if (oldest == lines_.end()) return {};

    Line& line = oldest->second;
    std::vector<Item> batch;
    int64_t bytes = 0;
    do {
      bytes += line.entries.front().bytes;
      batch.push_back(std::move(line.entries.front().item));
      line.entries.pop_front();
    } while (!line.entries.empty() && std::ssize(batch) < policy_.max_batch_size &&
             bytes + line.entries.front().bytes <= policy_.max_batch_bytes);
    line.bytes -= bytes;
    size_ -= std::ssize(batch);
    if (line.entries.empty()) lines_.erase(oldest);
    return batch;
  }

  // When Take() will next give a batch if nothing is added; nothing if no item waits.
  std::optional<Time> NextReady() const {
    std::optional<Time> next;
    for (const auto& [key, line] : lines_)
      next = std::min(next.value_or(Time::max()), ReadyAt(line));
    return next;
  }

  // For shutting down: from now on no batch waits for company.
  void StopDelaying() { policy_.delay = {}; }

  int64_t size() const { return size_; }

 private:
  struct Entry {
    Item item;
    int64_t bytes;
    Time arrived;
    uint64_t order;
  };
  struct Line {
    std::deque<Entry> entries;
    int64_t bytes = 0;
  };

  // Keeps small requests from waiting on large ones. All under 8 MiB are alike, since they take
  // less time than a launch and its transfers' set-up; above that, classes are a factor 4 wide.
  static int SizeClass(int64_t bytes) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes) >> 23) + 1) / 2;
  }

  Time ReadyAt(const Line& line) const {
    const bool full =
        std::ssize(line.entries) >= policy_.max_batch_size || line.bytes >= policy_.max_batch_bytes;
    return line.entries.front().arrived + (full ? Duration{} : policy_.delay);
  }

  BatchPolicy policy_;
  std::map<std::pair<std::string, int>, Line> lines_;
  uint64_t arrivals_ = 0;
  int64_t size_ = 0;
};

}  // namespace pixmill
