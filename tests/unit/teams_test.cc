#include "server/batch/teams.h"

#include <gmock/gmock.h>

namespace pixmill {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using Rows = std::vector<TeamCandidate<char>>;

TEST(Teams, HaveOneKeyEachAndTheirLargestRowFirst) {
  const Rows rows = {{'a', 8}, {'b', 4}, {'a', 9}, {'a', 2}, {'b', 4}, {'a', 2}};
  EXPECT_THAT(FormTeams<char>(rows, 2, 1), ElementsAre(Team{2, 0}, Team{3, 5}, Team{1, 4}));
}

TEST(Teams, TheLastMayBeShort) {
  EXPECT_THAT(FormTeams<char>(Rows(5, {'a', 8}), 3, 1), ElementsAre(Team{0, 1, 2}, Team{3, 4}));
}

TEST(Teams, AreNotFormedIfTheyWouldLeaveTheDeviceIdle) {
  EXPECT_THAT(FormTeams<char>(Rows(6, {'a', 8}), 3, 16), SizeIs(2));
  EXPECT_THAT(FormTeams<char>(Rows(6, {'a', 8}), 3, 17), IsEmpty());
}

TEST(Teams, AreNotFormedIfTheyWouldWasteWork) {
  EXPECT_THAT(FormTeams<char>(Rows{{'a', 8}}, 2, 1), IsEmpty());
  EXPECT_THAT(FormTeams<char>(Rows{{'a', 8}, {'b', 8}}, 2, 1), IsEmpty());
  EXPECT_THAT(FormTeams<char>(Rows{{'a', 10}, {'a', 5}}, 2, 1), IsEmpty());
  EXPECT_THAT(FormTeams<char>(Rows{{'a', 10}, {'a', 6}}, 2, 1), SizeIs(1));
}

}  // namespace
}  // namespace pixmill
