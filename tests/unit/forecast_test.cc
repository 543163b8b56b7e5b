#include "server/engine/forecast.h"

#include <gtest/gtest.h>

#include <deque>

namespace pixmill {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kService{10};
constexpr milliseconds kDeadline{200};

// One server that takes requests in order, and passes over those that have expired.
class Simulation {
 public:
  // Gives how many were answered in time.
  int Offer(milliseconds interval, milliseconds length) {
    const int before = answered_;
    for (const Time end = now_ + length; now_ < end; now_ += milliseconds(1)) {
      Serve();
      if (now_.time_since_epoch() % interval == Duration{}) Arrive().IgnoreError();
    }
    return answered_ - before;
  }

  Status Arrive(Flow flow = {}, uint64_t kind = 0, Duration time = kDeadline) {
    Forecast::Visit visit{flow, kind, now_, time == Duration::max() ? Time::max() : now_ + time};
    RETURN_IF_ERROR(forecast_.Admit(visit));
    if (line_.empty()) done_at_ = now_ + kService;
    line_.push_back(visit);
    return OkStatus();
  }

  // Until the next is refused.
  void FillUp() {
    for (int i = 0; i < 1000 && Arrive().ok(); ++i) continue;
  }

 private:
  void Serve() {
    if (line_.empty() || now_ < done_at_) return;
    answered_ += now_ < line_.front().deadline ? 1 : 0;
    Status status;
    do {
      forecast_.End(line_.front(), status, now_);
      line_.pop_front();
      status = absl::DeadlineExceededError("");
    } while (!line_.empty() && line_.front().deadline <= now_);
    done_at_ = now_ + kService;
  }

  Forecast forecast_;
  Time now_{std::chrono::hours(1)};
  Time done_at_;
  std::deque<Forecast::Visit> line_;
  int answered_ = 0;
};

TEST(ForecastTest, AtTenTimesTheLoadNearlyAllOfTheCapacityIsAnsweredInTime) {
  Simulation daemon;
  EXPECT_GT(daemon.Offer(kService / 10, milliseconds(10'000)), 900);
}

TEST(ForecastTest, RefusesNothingWhileDeadlinesAreMet) {
  Simulation daemon;
  daemon.Offer(2 * kService, milliseconds(1000));
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(daemon.Arrive(), OkStatus());
}

TEST(ForecastTest, OneClientsOverloadRefusesNobodyElse) {
  Simulation daemon;
  daemon.Offer(kService / 10, milliseconds(1000));
  daemon.FillUp();
  EXPECT_GE(RetryAfterOf(daemon.Arrive()), 10);
  EXPECT_EQ(daemon.Arrive({.client = 1}), OkStatus());
  EXPECT_EQ(daemon.Arrive({.priority = Priority::kHigh}), OkStatus());
  EXPECT_EQ(daemon.Arrive({}, /*kind=*/1), OkStatus());
  EXPECT_EQ(daemon.Arrive({}, 0, 10 * kDeadline), OkStatus());
  EXPECT_EQ(daemon.Arrive({}, 0, Duration::max()), OkStatus());
}

TEST(ForecastTest, ForgetsAnOverloadThatHasEnded) {
  Simulation daemon;
  daemon.Offer(kService / 10, milliseconds(1000));
  daemon.Offer(2 * kService, 2 * Forecast::kMemory);
  for (int i = 0; i < 100; ++i) ASSERT_EQ(daemon.Arrive(), OkStatus());
}

}  // namespace
}  // namespace pixmill
