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

  Status Arrive(uint64_t client = 0, uint64_t kind = 0, Duration time = kDeadline) {
    Forecast::Visit visit{client, kind, now_, now_ + time};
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
  for (int i = 0; i < 100; ++i) ASSERT_EQ(daemon.Arrive(/*client=*/1), OkStatus());
  EXPECT_EQ(daemon.Arrive(0, /*kind=*/1), OkStatus());
  EXPECT_EQ(daemon.Arrive(0, 0, 10 * kDeadline), OkStatus());
}

TEST(ForecastTest, ASlowStartDoesNotKeepAClientOutBesideABusyOne) {
  Forecast forecast;
  Time now{std::chrono::hours(1)};
  Forecast::Visit neighbours{1, 0, now, now + std::chrono::hours(1)};
  ASSERT_EQ(forecast.Admit(neighbours), OkStatus());
  const auto call = [&](Duration time, const Status& outcome) {
    Forecast::Visit visit{0, 0, now, now + kDeadline};
    now += time;
    RETURN_IF_ERROR(forecast.Admit(visit));
    forecast.End(visit, outcome, now);
    return outcome;
  };
  call(kDeadline, absl::DeadlineExceededError("")).IgnoreError();
  for (const Time end = now + Forecast::kMemory; now < end;) {
    call(kService, OkStatus()).IgnoreError();
  }
  for (int i = 0; i < 100; ++i) ASSERT_EQ(call(kService, OkStatus()), OkStatus());
}

TEST(ForecastTest, ForgetsAnOverloadThatHasEnded) {
  Simulation daemon;
  daemon.Offer(kService / 10, milliseconds(1000));
  daemon.Offer(2 * kService, 2 * Forecast::kMemory);
  for (int i = 0; i < 100; ++i) ASSERT_EQ(daemon.Arrive(), OkStatus());
}

}  // namespace
}  // namespace pixmill
