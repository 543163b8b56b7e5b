#include "client/cli/load.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <latch>
#include <optional>
#include <string_view>
#include <utility>

#include "pixmill/client/internal/session.h"
#include "pixmill/client/shared_memory.h"

namespace pixmill::cli {
namespace {

using client::SharedBytes;
using client::SharedMemory;
using client::internal::Clock;
using client::internal::EncodedRequest;
using client::internal::Time;

// Hands out the calls of one run to all threads.
class CallSchedule {
 public:
  explicit CallSchedule(const LoadLimit& limit) : limit_(limit) {}

  struct Turn {
    int64_t number;
    Time due;
  };

  std::optional<Turn> Take() {
    const int64_t number = next_.fetch_add(1, std::memory_order_relaxed);
    const std::chrono::duration<double> due(limit_.rate > 0 ? number / limit_.rate : 0);
    if (number >= limit_.requests || due >= limit_.time || Clock::now() - start_ >= limit_.time ||
        (limit_.stop != nullptr && *limit_.stop)) {
      return std::nullopt;
    }
    return Turn{number, start_ + std::chrono::duration_cast<Clock::duration>(due)};
  }

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  const LoadLimit limit_;
  const Time start_ = Clock::now();
  std::atomic<int64_t> next_ = 0;
};

// Deals out a region from its start.
class RegionSplitter {
 public:
  explicit RegionSplitter(SharedBytes bytes) : rest_(std::move(bytes)) {}

  SharedBytes Take(size_t size) {
    SharedBytes taken = rest_.Part(0, size);
    rest_ = rest_.Part(SharedMemory::Aligned(size), SIZE_MAX);
    return taken;
  }

 private:
  SharedBytes rest_;
};

// The most that each output takes in any job.
std::vector<size_t> OutputSizes(const std::vector<LoadJob>& jobs) {
  std::vector<size_t> sizes;
  for (const LoadJob& job : jobs) {
    sizes.resize(std::max<size_t>(sizes.size(), job.expected.outputs_size()));
    for (int i = 0; i < job.expected.outputs_size(); ++i) {
      sizes[i] = std::max(sizes[i], job.expected.outputs(i).data().size());
    }
  }
  return sizes;
}

struct Connection {
  ~Connection() {
    if (streams != nullptr) streams->Cancel();
  }

  std::shared_ptr<client::internal::Session> session;
  std::shared_ptr<client::internal::Streams> streams;
  std::map<std::string, client::OwnedHandle> held;
  std::optional<SharedMemory> memory;
  std::vector<EncodedRequest> requests;  // One for each job, without shared outputs.
};

// The place of one call in flight.
struct CallSlot {
  const Connection* connection;
  std::vector<SharedBytes> outputs;
  std::optional<EncodedRequest> asking_for_them;
};

void Merge(const LoadResult& part, LoadResult& total) {
  total.latencies_ms.insert(total.latencies_ms.end(), part.latencies_ms.begin(),
                            part.latencies_ms.end());
  total.batch_size_sum += part.batch_size_sum;
  for (const auto& [code, count] : part.errors_by_code) total.errors_by_code[code] += count;
  total.first_error.Update(part.first_error);
}

}  // namespace

struct LoadGenerator::Setup {
  absl::Status Connect(const client::TensorClient& client, int slot_count) {
    Connection& connection = connections.emplace_back();
    connection.session = client.session();
    if (options.stream) connection.streams = client.session()->NewStreams();
    for (const std::string& name : options.held) {
      auto handle = client.Hold(jobs[0].request.inputs().at(name));
      if (!handle.ok()) return handle.status();
      connection.held[name] = *std::move(handle);
    }
    if (const size_t bytes = SharedBytesFor(slot_count); bytes > 0) {
      auto memory = SharedMemory::Create(client, bytes);
      if (!memory.ok()) return memory.status();
      connection.memory = *std::move(memory);
    }
    RegionSplitter splitter(connection.memory ? connection.memory->bytes() : SharedBytes());
    for (int i = 0; i < slot_count; ++i) AddCallSlot(connection, splitter);
    if (connections.size() > 1 && options.held.empty() && !options.shared_inputs) {
      connection.requests = connections.front().requests;
      return absl::OkStatus();
    }
    for (const LoadJob& job : jobs) {
      auto request = EncodedRequest::Of(Placed(job.request, connection, splitter));
      if (!request.ok()) return request.status();
      connection.requests.push_back(*std::move(request));
    }
    return absl::OkStatus();
  }

  size_t SharedBytesFor(int slot_count) const {
    size_t bytes = 0;
    for (const size_t size : output_sizes) bytes += slot_count * SharedMemory::Aligned(size);
    if (!options.shared_inputs) return bytes;
    for (const LoadJob& job : jobs) {
      for (const auto& [name, input] : job.request.inputs()) {
        if (std::count(options.held.begin(), options.held.end(), name) > 0) continue;
        bytes += SharedMemory::Aligned(input.data().size());
      }
    }
    return bytes;
  }

  void AddCallSlot(const Connection& connection, RegionSplitter& splitter) {
    CallSlot& slot = slots.emplace_back(CallSlot{&connection});
    if (!options.shared_outputs) return;
    v1::RunRequest asking;
    *asking.mutable_outputs() = jobs[0].request.outputs();
    for (int i = 0; i < std::ssize(output_sizes); ++i) {
      // A pipeline's outputs are asked for by name, and the last step's by none.
      if (i == asking.outputs_size()) {
        const bool by_name = !jobs[0].request.pipeline().empty();
        asking.add_outputs()->set_name(by_name ? jobs[0].expected.outputs(i).name() : "");
      }
      slot.outputs.push_back(splitter.Take(output_sizes[i]));
      if (output_sizes[i] > 0)
        *asking.mutable_outputs(i)->mutable_shared() = slot.outputs[i].span();
    }
    slot.asking_for_them = *EncodedRequest::Of(asking);
  }

  v1::RunRequest Placed(v1::RunRequest request, const Connection& connection,
                        RegionSplitter& splitter) const {
    if (options.shared_outputs) request.clear_outputs();
    for (auto& [name, input] : *request.mutable_inputs()) {
      if (const auto held = connection.held.find(name); held != connection.held.end()) {
        input.set_handle(held->second->id);
      } else if (options.shared_inputs && !input.data().empty()) {
        const SharedBytes place = splitter.Take(input.data().size());
        std::memcpy(place.data(), input.data().data(), place.size());
        *input.mutable_shared() = place.span();
      }
    }
    return request;
  }

  LoadOptions options;
  std::vector<LoadJob> jobs;
  std::vector<size_t> output_sizes;  // Empty unless they are shared.
  std::deque<Connection> connections;
  std::vector<CallSlot> slots;
};

// Makes one call after another.
class LoadGenerator::Caller {
 public:
  Caller(const Setup& setup, const CallSlot& slot, CallSchedule& schedule,
         std::shared_ptr<std::latch> running)
      : setup_(setup), slot_(slot), schedule_(schedule), running_(std::move(running)) {}

  void Next() {
    const auto turn = schedule_.Take();
    // The copy keeps the latch alive, since the run may end before count_down() does.
    if (!turn) return std::shared_ptr(running_)->count_down();
    job_ = turn->number % setup_.jobs.size();
    if (turn->due <= Clock::now()) return Start();
    slot_.connection->session->At(turn->due, [this] { Start(); });
  }

  const LoadResult& result() const { return result_; }

 private:
  void Start() {
    if (setup_.options.verify) {
      // Else an earlier answer could pass for this one.
      for (const SharedBytes& output : slot_.outputs)
        std::fill_n(output.data(), output.size(), 'Z');
    }
    started_ = Clock::now();
    const Connection& connection = *slot_.connection;
    const EncodedRequest& request = connection.requests[job_];
    connection.session->Start(
        slot_.asking_for_them ? request.MergedWith(*slot_.asking_for_them) : request,
        connection.streams, {}, [this](const auto& response, const auto& /*channel*/) {
          Record(response);
          Next();
        });
  }

  void Record(const absl::StatusOr<grpc::ByteBuffer>& response) {
    const std::chrono::duration<float, std::milli> latency = Clock::now() - started_;
    absl::Status status = response.status();
    if (status.ok() && setup_.options.verify && !IsExpected(*response)) {
      status = absl::DataLossError("an answer differs from the first one to the same request");
    }
    if (!status.ok()) {
      ++result_.errors_by_code[status.code()];
      return result_.first_error.Update(status);
    }
    result_.latencies_ms.push_back(latency.count());
    v1::RunStats stats;
    client::internal::ParseField(*response, v1::RunResponse::kStatsFieldNumber, stats);
    result_.batch_size_sum += stats.batch_size();
  }

  bool IsExpected(const grpc::ByteBuffer& bytes) const {
    const v1::RunResponse& expected = setup_.jobs[job_].expected;
    v1::RunResponse response;
    if (!client::internal::Parse(bytes, response)) return false;
    if (response.outputs_size() != expected.outputs_size()) return false;
    for (int i = 0; i < response.outputs_size(); ++i) {
      std::string_view data = response.outputs(i).data();
      if (response.outputs(i).has_shared() && i < std::ssize(slot_.outputs)) {
        const auto shared = slot_.outputs[i].BytesOf(response.outputs(i));
        if (!shared.ok()) return false;
        data = {shared->data(), shared->size()};
      }
      if (data != expected.outputs(i).data()) return false;
    }
    return true;
  }

  const Setup& setup_;
  const CallSlot& slot_;
  CallSchedule& schedule_;
  const std::shared_ptr<std::latch> running_;
  size_t job_ = 0;
  Time started_;
  LoadResult result_;
};

double LoadResult::PercentileMs(int percent) const {
  if (latencies_ms.empty()) return 0;
  const size_t rank = (latencies_ms.size() * percent + 99) / 100;
  return latencies_ms[std::max<size_t>(rank, 1) - 1];
}

int64_t LoadResult::errors() const {
  int64_t sum = 0;
  for (const auto& [code, count] : errors_by_code) sum += count;
  return sum;
}

absl::StatusOr<LoadGenerator> LoadGenerator::Create(
    const std::vector<client::TensorClient>& clients, std::vector<LoadJob> jobs,
    const LoadOptions& options) {
  const auto setup = std::make_shared<Setup>();
  setup->options = options;
  setup->jobs = std::move(jobs);
  if (options.shared_outputs) setup->output_sizes = OutputSizes(setup->jobs);
  const int count = static_cast<int>(clients.size());
  for (int i = 0; i < count; ++i) {
    const int slots = (options.concurrency + count - 1 - i) / count;
    if (absl::Status status = setup->Connect(clients[i], slots); !status.ok()) return status;
  }
  LoadGenerator generator;
  generator.setup_ = setup;
  return generator;
}

LoadResult LoadGenerator::Run(const LoadLimit& limit) const {
  LoadResult total;
  for (const Connection& each : setup_->connections) total.retries -= each.session->retries();
  CallSchedule schedule(limit);
  const auto running = std::make_shared<std::latch>(std::ssize(setup_->slots));
  std::deque<Caller> callers;
  for (const CallSlot& slot : setup_->slots)
    callers.emplace_back(*setup_, slot, schedule, running).Next();
  running->wait();

  total.seconds = schedule.seconds();
  for (const Connection& each : setup_->connections) total.retries += each.session->retries();
  for (const Caller& caller : callers) Merge(caller.result(), total);
  std::sort(total.latencies_ms.begin(), total.latencies_ms.end());
  return total;
}

}  // namespace pixmill::cli
