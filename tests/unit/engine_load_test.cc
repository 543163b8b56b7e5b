// Everything in the engine at once, from many threads. `./dev.sh test-full` runs it under
// ThreadSanitizer, which cannot see through gRPC.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <future>
#include <random>
#include <thread>

#include "server/engine/engine.h"
#include "server/ops/operators.h"

namespace pixmill {
namespace {

constexpr int kClients = 8;
constexpr int kRounds = 60;
constexpr int64_t kLongest = 100'000;

class Client {
 public:
  Client(Engine& engine, const std::string& common_handle, int number)
      : engine_(engine), common_handle_(common_handle), random_(number), number_(number) {}

  // Adds a vector of `value` to the common one, by one of the ways in and out.
  void Round(uint8_t value) {
    const auto length = static_cast<int64_t>(100 + random_() % (kLongest - 100));
    Request request = Sum(value, length);
    switch (random_() % 4) {
      case 0:
        return Check(engine_.RunAndWait(std::move(request)), value + 1, length);
      case 1:
        return Cancelled(std::move(request));
      case 2:
        return Kept(std::move(request), value, length);
      default:
        return Shared(std::move(request), value, length);
    }
  }

 private:
  Request Sum(uint8_t value, int64_t length) {
    Request request{.caller = {.client = static_cast<uint64_t>(number_)}};
    request.message.set_priority(static_cast<v1::RunRequest::Priority>(random_() % 4));
    v1::Tensor& x = (*request.message.mutable_inputs())["x"];
    x.set_dtype(v1::Tensor::UINT8);
    x.add_shape(length);
    request.data["x"] = HostBytes::Adopt(std::vector<uint8_t>(length, value));
    (*request.message.mutable_inputs())["y"].set_handle(common_handle_);
    v1::Step& step = *request.message.add_steps();
    step.add_inputs("x");
    step.add_inputs("y");
    step.mutable_add();
    return request;
  }

  static void Check(const StatusOr<Reply>& reply, int value, int64_t length) {
    ASSERT_TRUE(reply.ok()) << reply.status();
    EXPECT_EQ(std::ranges::count(reply->data[0].span(), value), length);
  }

  void Cancelled(Request request) {
    const auto cancelled = std::make_shared<std::atomic<bool>>();
    const auto answer = std::make_shared<std::promise<Status>>();
    request.stop_condition.cancelled = [cancelled] { return cancelled->load(); };
    engine_.Run(std::move(request), [answer](auto reply) { answer->set_value(reply.status()); });
    *cancelled = true;
    const Status status = answer->get_future().get();
    EXPECT_TRUE(status.ok() || absl::IsCancelled(status)) << status;
  }

  void Kept(Request request, uint8_t value, int64_t length) {
    request.message.add_outputs()->set_keep(true);
    const std::string handle = engine_.RunAndWait(request).value().message.outputs(0).handle();
    Request again = Sum(0, 0);
    (*again.message.mutable_inputs())["x"].set_handle(handle);
    again.device = static_cast<int>(random_() % 2);
    Check(engine_.RunAndWait(std::move(again)), value + 2, length);
    engine_.handles().Release("", handle);
  }

  void Shared(Request request, uint8_t value, int64_t length) {
    v1::RegisterRegionRequest wanted;
    wanted.set_key(StrCat("/pixmill-test-", getpid(), "-", number_));
    wanted.set_size(length);
    const int file = shm_open(wanted.key().c_str(), O_RDWR | O_CREAT, 0600);
    ASSERT_EQ(ftruncate(file, length), 0);
    v1::SharedSpan span;
    span.set_region(engine_.regions().Register({}, wanted, engine_.fleet()).value());
    shm_unlink(wanted.key().c_str());
    span.set_size(length);
    *request.message.add_outputs()->mutable_shared() = span;
    // Unregistering is all that waits for it.
    engine_.Run(std::move(request), [](auto reply) { EXPECT_TRUE(reply.ok()) << reply.status(); });
    EXPECT_TRUE(engine_.regions().Unregister({}, span.region()).ok());
    std::vector<uint8_t> written(length);
    EXPECT_EQ(pread(file, written.data(), length, 0), length);
    EXPECT_EQ(std::ranges::count(written, value + 1), length);
    close(file);
  }

  Engine& engine_;
  const std::string common_handle_;
  std::mt19937 random_;
  const int number_;
};

TEST(EngineLoadTest, ManyClientsOnTwoDevicesAllGetTheirOwnAnswers) {
  PrepareDrivers();
  const char* selection = std::getenv("PIXMILL_DEVICE");
  const std::vector devices(2, SelectDevices(selection != nullptr ? selection : "auto")->front());
  Metrics metrics;
  const auto engine = Engine::Start(devices, *TuningTable::Load({}), {.allow_shared_memory = true},
                                    AllOperators(), metrics)
                          .value();
  const auto worker = engine->fleet().worker(0);
  const auto one = worker->Allocate(kTensorAlignment).value();
  ASSERT_TRUE(worker->Write(one, 0, HostBytes::Adopt(std::vector<uint8_t>{1})).ok());
  const std::string common = engine->handles().Add("", {DataType::kUint8, {1}}, one).value();

  const Ticker scraper(std::chrono::milliseconds(5), [&] {
    engine->ReportState();
    engine->handles().Expire(Time::min());
    engine->regions().Expire(Time::min());
  });
  std::vector<std::jthread> threads;
  for (int number = 0; number < kClients; ++number) {
    threads.emplace_back([&, number] {
      Client client(*engine, common, number);
      for (int round = 0; round < kRounds; ++round) client.Round(number * 20 + round);
    });
  }
  threads.clear();
  EXPECT_EQ(engine->handles().size(), 1);
  EXPECT_EQ(engine->regions().size(), 0);
}

}  // namespace
}  // namespace pixmill
