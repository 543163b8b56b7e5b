// Puts the rows of a launch in teams, for a kernel whose work-groups each serve several rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

namespace pixmill {

template <typename Key>
struct TeamCandidate {
  // Only rows with equal keys may be in one team.
  Key key;
  int64_t groups = 0;
};

// Places among the candidates. The first has the most work-groups, and those serve the whole team.
using Team = std::vector<size_t>;

// Teams of up to `size` rows. Gives none where the rows are faster alone: if the teams would have
// under `least_groups` work-groups, or those would do a quarter more work than the rows need.
template <typename Key>
std::vector<Team> FormTeams(std::span<const TeamCandidate<Key>> rows, size_t size,
                            int64_t least_groups) {
  std::vector<size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::tuple(rows[i].key, -rows[i].groups, i); });
  std::vector<Team> teams;
  int64_t groups_alone = 0;
  int64_t groups_of_teams = 0;
  for (const size_t i : order) {
    if (teams.empty() || teams.back().size() == size || rows[teams.back()[0]].key != rows[i].key) {
      teams.emplace_back();
      groups_of_teams += rows[i].groups;
    }
    teams.back().push_back(i);
    groups_alone += rows[i].groups;
  }
  const int64_t places = groups_of_teams * static_cast<int64_t>(size);
  if (groups_of_teams < least_groups || 4 * places > 5 * groups_alone) teams.clear();
  return teams;
}

}  // namespace pixmill
