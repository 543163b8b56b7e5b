// Puts the launches of unlike plans in one order, so that those of one kernel run as one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

namespace pixmill {

// The next launch of each of `plans`.
template <typename Kernel>
struct MergedLaunch {
  Kernel kernel;
  // Ascending.
  std::vector<size_t> plans;
};

// `plans` has the kernels of each plan, whose order is kept. The shortest such order is NP-hard to
// find. This one has at most a launch for each distinct kernel at each distance from the plans'
// ends.
template <typename Kernel>
std::vector<MergedLaunch<Kernel>> MergeLaunches(std::span<const std::vector<Kernel>> plans) {
  struct Line {
    MergedLaunch<Kernel> ready;
    // The plans that have the kernel still to run, whether next or later.
    size_t needing = 0;
    // The most launches that one of the ready plans has left.
    size_t longest = 0;
    size_t last_counted = SIZE_MAX;
  };
  struct Launch {
    Line* line = nullptr;
    bool last_of_kernel = false;
  };
  std::unordered_map<Kernel, Line> lines;
  // For each plan, from its last launch back to its next.
  std::vector<std::vector<Launch>> left(plans.size());
  // Those with ready plans, in the order in which they got them.
  std::vector<Line*> open;
  const auto enter_next = [&](size_t plan) {
    if (left[plan].empty()) return;
    Line& line = *left[plan].back().line;
    if (line.ready.plans.empty()) open.push_back(&line);
    line.ready.plans.push_back(plan);
    line.longest = std::max(line.longest, left[plan].size());
  };
  for (size_t plan = 0; plan < plans.size(); ++plan) {
    left[plan].reserve(plans[plan].size());
    for (auto kernel = plans[plan].rbegin(); kernel != plans[plan].rend(); ++kernel) {
      Line& line = lines[*kernel];
      line.ready.kernel = *kernel;
      const bool last = std::exchange(line.last_counted, plan) != plan;
      line.needing += last;
      left[plan].push_back({&line, last});
    }
    enter_next(plan);
  }

  std::vector<MergedLaunch<Kernel>> merged;
  while (!open.empty()) {
    // A kernel that no plan is still on its way to gains nothing by waiting. Failing that, the
    // plans with the most left go on, so that the others wait for them.
    const auto next = std::ranges::max_element(open, {}, [](const Line* line) {
      return std::pair(line->ready.plans.size() == line->needing, line->longest);
    });
    Line& line = **next;
    open.erase(next);
    merged.push_back({line.ready.kernel, std::exchange(line.ready.plans, {})});
    line.longest = 0;
    std::ranges::sort(merged.back().plans);
    for (const size_t plan : merged.back().plans) {
      line.needing -= left[plan].back().last_of_kernel;
      left[plan].pop_back();
      enter_next(plan);
    }
  }
  return merged;
}

}  // namespace pixmill
