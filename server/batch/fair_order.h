// Who goes next: priorities share time by weight, and the clients of one priority share it equally.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <tuple>
#include <unordered_map>

namespace pixmill {

enum class Priority { kLow, kNormal, kHigh };
inline constexpr int kPriorities = 3;

// One client's work of one priority.
struct Flow {
  uint64_t client = 0;
  Priority priority = Priority::kNormal;
};

// Start-time fair queueing at two levels. Time is counted in bytes of work, so there is no clock,
// and nobody saves up credit by being idle. The caller locks.
class FairOrder {
 public:
  // A place in the order of its priority.
  struct Turn {
    Priority priority = Priority::kNormal;
    double start = 0;
    uint64_t arrival = 0;

    auto operator<=>(const Turn&) const = default;
  };

  Turn Join(const Flow& flow, int64_t bytes) {
    Level& level = levels_[Index(flow.priority)];
    if (level.client_ends.size() >= level.prune_at) Prune(level);
    double& end = level.client_ends[flow.client];
    const double start = std::max(level.now, end);
    end = start + Cost(bytes, 1);
    return {flow.priority, start, arrivals_++};
  }

  // Unlike operator<, this orders turns of different priorities too. Serve() changes that order.
  bool Before(const Turn& a, const Turn& b) const {
    if (a.priority == b.priority) return a < b;
    return std::tuple(StartOf(a.priority), b.priority) <
           std::tuple(StartOf(b.priority), a.priority);
  }

  // `turn` has come, and with it go `items` of its priority that have `bytes` in all.
  void Serve(const Turn& turn, int64_t bytes, int64_t items) {
    Level& level = levels_[Index(turn.priority)];
    // Time always moves on, or clients that come once each would keep ahead of one that stays.
    level.now = std::max(level.now + Cost(0, 1) / kFewClients, turn.start);
    now_ = StartOf(turn.priority);
    level.end = now_ + Cost(bytes, items) / kWeights[Index(turn.priority)];
  }

  // For when nothing waits: what each has had so far is forgotten.
  void Reset() {
    now_ = 0;
    for (Level& level : levels_) {
      level.now = level.end = 0;
      if (!level.client_ends.empty()) level.client_ends.clear();
    }
  }

 private:
  static constexpr std::array<double, kPriorities> kWeights = {1, 8, 64};
  static constexpr size_t kFewClients = 64;

  struct Level {
    double now = 0;  // Among its clients.
    double end = 0;  // Among the priorities.
    std::unordered_map<uint64_t, double> client_ends;
    size_t prune_at = kFewClients;
  };

  static size_t Index(Priority priority) { return static_cast<size_t>(priority); }

  // Even an empty request takes about as long as moving this much.
  static double Cost(int64_t bytes, int64_t items) {
    return static_cast<double>(bytes + items * (64 << 10));
  }

  static void Prune(Level& level) {
    std::erase_if(level.client_ends, [&](const auto& entry) { return entry.second <= level.now; });
    level.prune_at = std::max(kFewClients, 2 * level.client_ends.size());
  }

  double StartOf(Priority priority) const { return std::max(now_, levels_[Index(priority)].end); }

  std::array<Level, kPriorities> levels_;
  double now_ = 0;
  uint64_t arrivals_ = 0;
};

}  // namespace pixmill
