#include "server/engine/admission.h"

#include <gmock/gmock.h>

#include <future>

#include "server/engine/fair_pool.h"

namespace pixmill {
namespace {

using Tickets = std::vector<std::shared_ptr<Admission::Ticket>>;

// How many requests of 10 bytes get in.
size_t Fill(Admission& admission, const Flow& flow, Tickets& held) {
  for (size_t count = 0;; ++count) {
    auto ticket = admission.Issue(flow);
    const Status status = ticket->Resize(10);
    if (!status.ok()) {
      EXPECT_TRUE(absl::IsResourceExhausted(status));
      EXPECT_GT(RetryAfterOf(status), 0);
      return count;
    }
    held.push_back(std::move(ticket));
  }
}

TEST(AdmissionTest, AFloodLeavesRoomForOtherClientsAndHigherPriorities) {
  const auto admission = std::make_shared<Admission>(1000);
  Tickets held;
  EXPECT_EQ(Fill(*admission, {1, Priority::kLow}, held), 45);
  EXPECT_EQ(Fill(*admission, {2, Priority::kLow}, held), 8);
  EXPECT_EQ(Fill(*admission, {1, Priority::kNormal}, held), 19);
  EXPECT_EQ(Fill(*admission, {1, Priority::kHigh}, held), 14);
  EXPECT_EQ(admission->used(), 860);
  held.clear();
  EXPECT_EQ(admission->used(), 0);
}

TEST(AdmissionTest, TheSureRoomIsWhatOneLowClientCanStillTake) {
  const auto admission = std::make_shared<Admission>(1000);
  Tickets held{admission->Issue({1, Priority::kLow})};
  ASSERT_TRUE(held[0]->Resize(100).ok());
  const int64_t room = admission->sure_room();
  EXPECT_EQ(room, 10 * Fill(*admission, {1, Priority::kLow}, held));
}

TEST(AdmissionTest, ALoneRequestMayFillItAndALargerOneCanNeverRun) {
  const auto admission = std::make_shared<Admission>(1000);
  const auto ticket = admission->Issue({1, Priority::kLow});
  EXPECT_EQ(ReasonOf(ticket->Resize(1001)), Reason::kOverLimit);
  EXPECT_TRUE(ticket->Resize(1000).ok());
  EXPECT_FALSE(admission->Issue({2, Priority::kHigh})->Resize(1).ok());
  EXPECT_TRUE(ticket->Resize(999).ok());
  EXPECT_TRUE(admission->Issue({2, Priority::kHigh})->Resize(1).ok());
}

TEST(FairPoolTest, ADecodeOfHighPriorityOrOfAnotherClientOvertakesAFlood) {
  std::string order;
  {
    std::promise<void> started;
    std::promise<void> posted;
    FairPool pool(1);
    pool.Post({3, Priority::kHigh}, 0, [&] {
      started.set_value();
      posted.get_future().wait();
    });
    started.get_future().wait();
    for (int i = 0; i < 4; ++i) pool.Post({1}, 1000, [&] { order += 'a'; });
    pool.Post({2}, 1000, [&] { order += 'b'; });
    pool.Post({1, Priority::kHigh}, 1000, [&] { order += 'H'; });
    posted.set_value();
  }
  EXPECT_EQ(order, "Habaaa");
}

TEST(FairPoolTest, LongTasksOfLowerPrioritiesDoNotHoldEveryThread) {
  std::promise<void> urgent_ran;
  const std::shared_future<void> ran = urgent_ran.get_future().share();
  std::atomic<int> waited_in_vain = 0;
  {
    FairPool pool(2);
    for (const Priority priority : {Priority::kLow, Priority::kNormal}) {
      for (int i = 0; i < 3; ++i) {
        pool.Post({1, priority}, 1000, [&] {
          waited_in_vain += ran.wait_for(std::chrono::seconds(10)) != std::future_status::ready;
        });
      }
    }
    pool.Post({2, Priority::kHigh}, 1000, [&] { urgent_ran.set_value(); });
  }
  EXPECT_EQ(waited_in_vain, 0);
}

}  // namespace
}  // namespace pixmill
