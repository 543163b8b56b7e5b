// The C++ client when daemons die or are absent, and when calls fail, stop or time out.
#include <future>
#include <memory>

#include "gmock/gmock.h"
#include "tests/e2e/client_support.h"

namespace pixmill::client {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(ReplicaTest, HandlesAndRegionsStayWithTheirReplicaUntilItDies) {
  Daemon daemons[] = {Daemon({kSharing}), Daemon({kSharing})};
  const Client client(daemons[0].address() + "," + daemons[1].address(),
                      {.timeout = 120s, .connections = 2, .retry = {.outage = 50ms}});
  const cv::Mat image = Noise({20, 30}, CV_8UC3);
  const SharedRing ring = SharedRing::Create(client, kRing).value();
  std::vector<Handle> held;
  for (int i = 0; i < 6; ++i) {
    EXPECT_TRUE(Near(client.Run(kTranspose, {{"x", image}}), image.t()));
    v1::RunRequest request = Transposing(client.Upload(image).value());
    request.add_outputs()->set_keep(true);
    held.push_back({client.RunAsync(request).get().value().outputs(0).handle()});
    EXPECT_TRUE(Near(client.Run(kTranspose, {{"x", held[i]}}), image));
    EXPECT_TRUE(TransposesThrough(ring, client));
  }

  Daemon& home = daemons[daemons[0].Connect().Download(held[0]).ok() ? 0 : 1];
  for (const Handle& handle : held) EXPECT_TRUE(home.Connect().Download(handle).ok());
  home.Kill();
  EXPECT_TRUE(TransposesThrough(ring, client));
  EXPECT_TRUE(absl::IsUnavailable(client.Download(held[0]).status()));
  const Handle again = client.Upload(image).value();
  EXPECT_TRUE(Near(client.Download(again), image));
  const auto mixed = client.Run(Graph(again).Subtract(held[0]), {});
  EXPECT_TRUE(absl::IsFailedPrecondition(mixed.status())) << mixed.status();
  for (Daemon& daemon : daemons) daemon.Kill();
}

TEST(RequestIdTest, EndsAnErrorOfEachKindOfCall) {
  Daemon daemon;
  const Client client = daemon.Connect();
  v1::RunRequest request;
  request.set_pipeline("absent");
  const absl::Status named = client.Run(request, {.request_id = "order-17"}).status();
  EXPECT_EQ(RequestIdOf(named), "order-17");
  EXPECT_THAT(std::string(named.message()), testing::EndsWith(" (request order-17)"));
  EXPECT_EQ(ErrorOf(named).reason(), v1::Error::UNKNOWN_PIPELINE);
  EXPECT_THAT(RequestIdOf(client.RunAsync(request).get().status()), testing::SizeIs(16));
  EXPECT_TRUE(absl::IsInvalidArgument(client.Run(request, {.request_id = "a\nb"}).status()));

  Stream stream(client);
  for (const char* number : {".0", ".1"}) {
    stream.Send(request);
    EXPECT_THAT(RequestIdOf(stream.Receive()->status()), testing::EndsWith(number));
  }
}

TEST(ReplicaTest, LargeCallsInFlightOutliveTheirDaemon) {
  // It takes requests and never runs them.
  Daemon first({kSharing, "--batch-delay-us=60000000"});
  const Client client(first.address(), {.timeout = 120s, .retry = {.budget = 60s, .outage = 60s}});
  const SharedRing ring = SharedRing::Create(client, kRing).value();
  const cv::Mat large = Noise({1200, 1500}, CV_8UC3);
  const cv::Mat small = Noise({20, 30}, CV_8UC3);
  const auto slot = ring.Acquire();
  v1::RunRequest shared = Transposing(small);
  ASSERT_TRUE(slot->Attach(shared).ok());

  auto blocking = std::async(std::launch::async, [&] { return client.Run(Transposing(large)); });
  auto asynchronous = client.RunAsync(Transposing(large));
  Stream stream(client);
  stream.Send(Transposing(large));
  stream.Send(shared);
  ASSERT_EQ(asynchronous.wait_for(300ms), std::future_status::timeout);
  first.Kill();
  Daemon second({kSharing}, first.address());
  EXPECT_TRUE(Near(MatOf(blocking.get()), large.t()));
  EXPECT_TRUE(Near(MatOf(asynchronous.get()), large.t()));
  EXPECT_TRUE(Near(MatOf(*stream.Receive()), large.t()));
  EXPECT_TRUE(Near(MatIn(*slot, *stream.Receive()), small.t()));
  second.Kill();
}

TEST(BatchTest, AStopOrAStreamsEndCancels) {
  Daemon daemon({"--batch-delay-us=60000000"});
  const Client client = daemon.Connect();
  const v1::RunRequest request = Transposing(Noise({4, 4}, CV_8UC3));
  std::stop_source stop;
  auto asynchronous = client.RunAsync(request, {.stop = stop.get_token()});
  auto blocking = std::async(std::launch::async,
                             [&] { return client.Run(request, {.stop = stop.get_token()}); });
  {
    Stream stream(client, {.timeout = 50ms});
    stream.Send(request);
    EXPECT_TRUE(absl::IsDeadlineExceeded(stream.Receive()->status()));
  }
  Stream(client).Send(request);
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(asynchronous.get().status()));
  EXPECT_TRUE(absl::IsCancelled(blocking.get().status()));

  EXPECT_THAT(std::string(SharedRing::Create(client, kRing).status().message()),
              HasSubstr(kSharing));
  EXPECT_EQ(OwnSharedObjects(), 0);
  daemon.Kill();
}

TEST(BatchTest, ABadRequestFailsAloneAmongOthers) {
  // The batch closes when its three good requests are in.
  const Daemon daemon({"--batch-delay-us", "5000000", "--max-batch-size", "3"});
  const Client client = daemon.Connect();
  const Steps steps = ParseSteps(R"([{"decode": {}}, {"transpose": {}}])").value();
  std::vector<cv::Mat> images;
  std::vector<v1::RunRequest> requests;
  for (int i = 0; i < 4; ++i) {
    images.push_back(Noise({40 + i, 50 - i}, CV_8UC3));
    const cv::Mat png = client.Run(R"([{"encode": {}}])", {{"x", images[i]}}).value();
    const size_t length = i == 1 ? png.total() / 2 : png.total();  // Its header is still whole.
    requests.push_back(MakeRequest(steps, {{"x", FileTensor({png.ptr<char>(), length})}}).value());
  }
  std::vector<std::future<absl::StatusOr<v1::RunResponse>>> calls(4);
  for (int i = 0; i < 4; ++i) {
    calls[i] = std::async(std::launch::async, [&, i] { return daemon.Connect().Run(requests[i]); });
  }
  EXPECT_EQ(ErrorOf(calls[1].get().status()).reason(), v1::Error::BAD_IMAGE);
  for (const int i : {0, 2, 3}) {
    const v1::RunResponse response = calls[i].get().value();
    EXPECT_TRUE(Near(ToMat(response.outputs(0)), images[i].t()));
    EXPECT_EQ(response.stats().batch_size(), 3);
  }
}

TEST(BatchTest, ACallEndsAtItsTimeout) {
  const Daemon daemon({"--batch-delay-us", "1000000"});
  const auto late =
      daemon.Connect().Run(kTranspose, {{"x", Noise({4, 4}, CV_8UC3)}}, {.timeout = 50ms});
  EXPECT_TRUE(absl::IsDeadlineExceeded(late.status())) << late.status();
}

TEST(NoDaemonTest, EveryCallSaysSo) {
  const Port closed;
  // No wait, however long, applies to a daemon that never answered.
  const Client client(closed.address(), {.connections = 3, .retry = {.budget = 1h, .outage = 1h}});
  const cv::Mat mat = Noise({2, 2}, CV_8U);
  Stream stream(client);
  stream.Send({});
  for (const absl::Status& status :
       {client.Describe().status(), client.Run(kTranspose, {{"x", mat}}).status(),
        client.Upload(mat).status(), client.Download({"h"}).status(), client.Release({}),
        client.RunAsync({}).get().status(), stream.Receive()->status(),
        SharedMemory::Create(client, 1).status()}) {
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(std::string(status.message()),
                HasSubstr("no daemon answers at " + closed.address()));
  }
}

TEST(NoDaemonTest, AWrongOptionFailsEveryCall) {
  const Port closed;
  const std::pair<Client, const char*> cases[] = {
      {Client(closed.address() + ","), "empty"},
      {Client(closed.address(), {.connections = 0}), "connections"},
      {Client(closed.address(), {.token = "two\nlines"}), "printable"},
      {Client(closed.address(), {.tls = TlsOptions{.ca_file = "absent.pem"}}), "absent.pem"},
      {Client(closed.address(), {.tls = TlsOptions{.key_file = "alone.key"}}), "together"}};
  for (const auto& [client, cause] : cases) {
    for (const absl::Status& status :
         {client.Describe().status(), client.RunAsync({}).get().status()}) {
      EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
      EXPECT_THAT(std::string(status.message()), HasSubstr(cause));
    }
  }
}

}  // namespace
}  // namespace pixmill::client
