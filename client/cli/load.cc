#include "client/cli/load.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <limits>
#include <optional>
#include <thread>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/support/proto_buffer_reader.h"
#include "pixmill/client/transport.h"

namespace pixmill::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Reads a RunResponse's stats alone.
int BatchSizeOf(grpc::ByteBuffer& response) {
  using Wire = google::protobuf::internal::WireFormatLite;
  constexpr uint32_t kStatsTag =
      Wire::MakeTag(v1::RunResponse::kStatsFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  grpc::ProtoBufferReader reader(&response);
  google::protobuf::io::CodedInputStream input(&reader);
  while (const uint32_t tag = input.ReadTag()) {
    if (tag == kStatsTag) {
      v1::RunStats stats;
      return Wire::ReadMessage(&input, &stats) ? stats.batch_size() : 0;
    }
    if (!Wire::SkipField(&input, tag)) break;
  }
  return 0;
}

// Hands out the calls of one run to all threads.
class Turns {
 public:
  explicit Turns(const LoadLimit& limit)
      : end_(Clock::now() + limit.time), count_(limit.requests) {}

  std::optional<int64_t> Take() {
    const int64_t turn = next_.fetch_add(1, std::memory_order_relaxed);
    if (turn >= count_ || Clock::now() >= end_) return std::nullopt;
    return turn;
  }

 private:
  const Clock::time_point end_;
  const int64_t count_;
  std::atomic<int64_t> next_ = 0;
};

void Merge(const LoadResult& part, LoadResult& total) {
  total.latencies_ms.insert(total.latencies_ms.end(), part.latencies_ms.begin(),
                            part.latencies_ms.end());
  total.batch_size_sum += part.batch_size_sum;
  total.errors += part.errors;
  total.first_error.Update(part.first_error);
}

}  // namespace

struct LoadGenerator::Target {
  LoadOptions options;
  std::vector<grpc::GenericStub> connections;
  std::vector<grpc::ByteBuffer> requests;
};

// Keeps some of the calls in flight, from one thread.
class LoadGenerator::Worker {
 public:
  Worker(const Target& target, Turns& turns) : target_(target), turns_(turns) {}

  void AddCaller(grpc::GenericStub& connection) {
    callers_.emplace_back().connection = &connection;
  }

  void Run() {
    int in_flight = 0;
    for (Caller& caller : callers_) in_flight += Start(caller) ? 1 : 0;
    void* tag = nullptr;
    bool ok = false;
    while (in_flight > 0 && queue_.Next(&tag, &ok)) {
      Caller& caller = *static_cast<Caller*>(tag);
      Record(caller);
      if (!Start(caller)) --in_flight;
    }
    queue_.Shutdown();
  }

  const LoadResult& result() const { return result_; }

 private:
  // Makes one call after another.
  struct Caller {
    grpc::GenericStub* connection = nullptr;
    std::optional<grpc::ClientContext> context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;  // Lives in the context's arena.
    grpc::ByteBuffer response;
    grpc::Status status;
    Clock::time_point started;
  };

  bool Start(Caller& caller) {
    const auto turn = turns_.Take();
    if (!turn) return false;
    caller.call.reset();
    caller.response.Clear();
    caller.started = Clock::now();
    caller.context.emplace().set_deadline(std::chrono::system_clock::now() +
                                          target_.options.timeout);
    caller.call = caller.connection->PrepareUnaryCall(
        &*caller.context, method_, target_.requests[*turn % target_.requests.size()], &queue_);
    caller.call->StartCall();
    caller.call->Finish(&caller.response, &caller.status, &caller);
    return true;
  }

  void Record(Caller& caller) {
    if (caller.status.ok()) {
      const std::chrono::duration<float, std::milli> latency = Clock::now() - caller.started;
      result_.latencies_ms.push_back(latency.count());
      result_.batch_size_sum += BatchSizeOf(caller.response);
    } else if (result_.errors++ == 0) {
      result_.first_error =
          client::StatusOfCall(caller.status, *caller.context, target_.options.address);
    }
  }

  const std::string method_ = "/pixmill.v1.Pixmill/Run";
  const Target& target_;
  Turns& turns_;
  grpc::CompletionQueue queue_;
  std::deque<Caller> callers_;
  LoadResult result_;
};

double LoadResult::PercentileMs(int percent) const {
  if (latencies_ms.empty()) return 0;
  const size_t rank = (latencies_ms.size() * percent + 99) / 100;
  return latencies_ms[std::max<size_t>(rank, 1) - 1];
}

LoadGenerator::LoadGenerator(const LoadOptions& options) : target_(std::make_unique<Target>()) {
  target_->options = options;
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);  // They would hide errors, and cost time.
  for (int i = 0; i < options.connections; ++i) {
    target_->connections.emplace_back(client::OpenChannel(options.address, arguments));
  }
}

LoadGenerator::~LoadGenerator() = default;

absl::Status LoadGenerator::Add(const v1::RunRequest& request) {
  if (request.ByteSizeLong() > std::numeric_limits<int>::max()) {
    return absl::InvalidArgumentError("the request is over protobuf's limit of 2 GiB");
  }
  const grpc::Slice bytes(request.SerializeAsString());
  target_->requests.emplace_back(&bytes, 1);
  return absl::OkStatus();
}

LoadResult LoadGenerator::Run(const LoadLimit& limit) {
  const LoadOptions& options = target_->options;
  const Clock::time_point start = Clock::now();
  Turns turns(limit);
  // One thread reads a connection at a time, so more threads than connections would only wait.
  const int cores = static_cast<int>(std::thread::hardware_concurrency());
  const int thread_count = std::clamp(cores, 1, options.connections);
  std::deque<Worker> workers;
  for (int i = 0; i < thread_count; ++i) workers.emplace_back(*target_, turns);
  for (int i = 0; i < options.concurrency; ++i) {
    const int connection = i % options.connections;
    workers[connection % thread_count].AddCaller(target_->connections[connection]);
  }

  std::vector<std::thread> threads;
  threads.reserve(workers.size());
  for (Worker& worker : workers) threads.emplace_back(&Worker::Run, &worker);
  for (std::thread& thread : threads) thread.join();

  LoadResult total;
  total.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  for (const Worker& worker : workers) Merge(worker.result(), total);
  std::sort(total.latencies_ms.begin(), total.latencies_ms.end());
  return total;
}

}  // namespace pixmill::cli
