#include "server/engine/forecast.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

namespace pixmill {
namespace {

using std::chrono::milliseconds;

constexpr Duration kService = milliseconds(10);
constexpr milliseconds kDeadline{200};
constexpr std::chrono::microseconds kTick{250};

struct Machine {
  // A free queue takes what waits as one batch, which is answered, or given up, as a whole.
  int queues = 2;
  size_t max_batch_size = 256;
  // Whether the queues share one device. Else each is a core, and no time is spent in kernels.
  bool is_device = true;
  // The time of a batch's first request, and of each further one.
  Duration first = kService;
  Duration marginal = kService;
};

struct Counts {
  int in_time = 0;
  int refused = 0;
  int late = 0;
};

class Simulation {
 public:
  explicit Simulation(const Machine& machine = {}) : machine_(machine), batches_(machine.queues) {}

  // Requests come at random, from the clients in turn.
  Counts Offer(Duration interval, Duration length, int clients = 8) {
    counts_ = {};
    for (const Time end = now_ + length; now_ < end; now_ += kTick) {
      Serve();
      if (interval == Duration::max() || random_() % (interval / kTick) != 0) continue;
      Arrive(turn_++ % clients).IgnoreError();
    }
    return counts_;
  }
  Counts Wait(Duration length) { return Offer(Duration::max(), length); }

  Status Arrive(uint64_t client = 0, uint64_t kind = 0, Duration time = kDeadline) {
    const Forecast::Request request{client, kind, now_, now_ + time};
    const Status status = forecast_.Admit(request);
    if (status.ok()) line_.push_back(request);
    counts_.refused += status.ok() ? 0 : 1;
    return status;
  }

  // How many of them are admitted.
  int Burst(int size, uint64_t client = 0) {
    int admitted = 0;
    for (int i = 0; i < size; ++i) admitted += Arrive(client).ok() ? 1 : 0;
    return admitted;
  }

 private:
  struct Batch {
    std::vector<Forecast::Request> requests;
    Time started;
    Duration left{};
  };

  void End(const Forecast::Request& request, const Status& status, double kernel_seconds = 0) {
    ++(status.ok() && now_ < request.deadline ? counts_.in_time : counts_.late);
    forecast_.End(request, status, machine_.is_device ? kernel_seconds : 0, now_);
  }

  void Serve() {
    const auto expired = [this](const auto& request) { return request.deadline <= now_; };
    const auto busy = std::ranges::count_if(batches_, [](auto& b) { return !b.requests.empty(); });
    for (Batch& batch : batches_) {
      if (!batch.requests.empty()) {
        batch.left -= Duration(kTick) / (machine_.is_device ? busy : 1);
        const bool done = batch.left <= Duration{};
        if (!done && !(machine_.is_device && std::ranges::all_of(batch.requests, expired)))
          continue;
        for (const Forecast::Request& request : batch.requests) {
          End(request, done ? OkStatus() : absl::DeadlineExceededError(""),
              Seconds(now_ - batch.started) / static_cast<double>(batch.requests.size()));
        }
      }
      batch = {.started = now_, .left = machine_.first - machine_.marginal};
      for (; !line_.empty() && batch.requests.size() < machine_.max_batch_size; line_.pop_front()) {
        if (expired(line_.front())) {
          End(line_.front(), absl::DeadlineExceededError(""));
          continue;
        }
        batch.requests.push_back(line_.front());
        batch.left += machine_.marginal;
      }
    }
  }

  const Machine machine_;
  Forecast forecast_;
  std::mt19937 random_{15};
  Time now_{std::chrono::hours(1)};
  std::deque<Forecast::Request> line_;
  std::vector<Batch> batches_;
  uint64_t turn_ = 0;
  Counts counts_;
};

TEST(ForecastTest, AtTenTimesTheLoadADeviceAnswersInTimeFromTheStart) {
  for (const int queues : {1, 2, 4}) {
    for (const size_t batch_size : {1, 5, 256}) {
      for (const int clients : {1, 8}) {
        Simulation daemon({.queues = queues, .max_batch_size = batch_size});
        const Counts counts = daemon.Offer(kService / 10, 200 * kService, clients);
        EXPECT_GE(counts.in_time, 160) << queues << " queues, batches of " << batch_size << ", "
                                       << clients << " clients: " << counts.late << " late";
        EXPECT_GE(daemon.Offer(kService / 10, 200 * kService, clients).in_time, 190);
      }
    }
  }
}

TEST(ForecastTest, AtTenTimesTheLoadTheHostsCoresAnswerInTimeOnceDeadlinesWereMissed) {
  Simulation daemon({.queues = 4, .max_batch_size = 1, .is_device = false});
  daemon.Offer(kService / 40, 3 * kDeadline);
  const Counts counts = daemon.Offer(kService / 40, 200 * kService);
  EXPECT_GE(counts.in_time, 760);
  EXPECT_EQ(counts.late, 0);
}

TEST(ForecastTest, RequestsThatNeedHalfTheirTimeStillUseEveryCore) {
  Simulation daemon(
      {.queues = 16, .max_batch_size = 1, .is_device = false, .first = kDeadline / 2});
  daemon.Offer(kService / 20, 20 * kDeadline);
  EXPECT_GE(daemon.Offer(kService / 20, 5 * kDeadline).in_time, 16 * 10 * 0.8);
}

TEST(ForecastTest, RefusesNothingWhileTheDeviceKeepsUp) {
  const Counts counts = Simulation().Offer(2 * kService, 1000 * kService, /*clients=*/1);
  EXPECT_GT(counts.in_time, 400);
  EXPECT_EQ(counts.refused, 0);
}

TEST(ForecastTest, ABurstIsRefusedOnlyAsFarAsItsKernelsCannotFinish) {
  for (const bool is_device : {true, false}) {
    Simulation daemon({.queues = is_device ? 1 : 16, .is_device = is_device});
    daemon.Burst(1);
    daemon.Wait(kDeadline);
    EXPECT_NEAR(daemon.Burst(100), is_device ? 15 : 100, 1);
  }
}

TEST(ForecastTest, LearnsThatBatchesMakeRequestsCheap) {
  Simulation daemon({.marginal = kService / 100});
  const Counts counts = daemon.Offer(kService / 10, 200 * kService);
  EXPECT_GT(counts.in_time, 1800);
  EXPECT_EQ(daemon.Offer(kService / 10, 200 * kService).refused, 0);
}

TEST(ForecastTest, OneClientsOverloadRefusesNothingElseThatCanFinish) {
  Simulation daemon;
  daemon.Offer(kService / 10, milliseconds(1000), /*clients=*/1);
  daemon.Burst(100);
  EXPECT_GE(RetryAfterOf(daemon.Arrive()), 10);
  EXPECT_EQ(daemon.Burst(5, /*client=*/1), 5);
  EXPECT_EQ(daemon.Arrive(0, /*kind=*/1), OkStatus());
  EXPECT_EQ(daemon.Arrive(0, 0, 10 * kDeadline), OkStatus());
}

// Gives the refusal, or else the outcome.
Status Call(Forecast& forecast, uint64_t client, Time& now, Duration time, const Status& outcome) {
  const Forecast::Request request{client, 0, now, now + kDeadline};
  now += time;
  RETURN_IF_ERROR(forecast.Admit(request));
  forecast.End(request, outcome, Seconds(time), now);
  return outcome;
}

TEST(ForecastTest, ASlowStartDoesNotKeepAClientOutBesideABusyOne) {
  Forecast forecast;
  Time now{std::chrono::hours(1)};
  ASSERT_EQ(forecast.Admit({1, 0, now, now + std::chrono::hours(1)}), OkStatus());
  Call(forecast, 0, now, kDeadline, absl::DeadlineExceededError("")).IgnoreError();
  for (const Time end = now + Forecast::kMemory; now < end;) {
    Call(forecast, 0, now, kService, OkStatus()).IgnoreError();
  }
  for (int i = 0; i < 100; ++i) ASSERT_EQ(Call(forecast, 0, now, kService, OkStatus()), OkStatus());
}

TEST(ForecastTest, AClientWithCheapRequestsIsNotJudgedByAnothersCostlyOnes) {
  Forecast forecast;
  Time now{std::chrono::hours(1)};
  ASSERT_EQ(Call(forecast, 0, now, kService / 10, OkStatus()), OkStatus());
  for (int i = 0; i < 50; ++i)
    ASSERT_EQ(Call(forecast, 1, now, 15 * kService, OkStatus()), OkStatus());
  for (int i = 0; i < 100; ++i) ASSERT_EQ(forecast.Admit({0, 0, now, now + kDeadline}), OkStatus());
}

TEST(ForecastTest, ForgetsAnOverloadThatHasEnded) {
  Simulation daemon({.queues = 4, .max_batch_size = 1, .is_device = false});
  daemon.Offer(kService / 40, milliseconds(1000), /*clients=*/1);
  EXPECT_LT(daemon.Burst(100), 100);
  daemon.Wait(2 * Forecast::kMemory);
  EXPECT_EQ(daemon.Burst(100), 100);
}

}  // namespace
}  // namespace pixmill
