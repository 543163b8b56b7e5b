// What goes into the engine and what comes out. Tensor bytes travel beside the messages, so that
// they are never copied into or out of one.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pixmill/v1/service.pb.h"
#include "server/base/clock.h"
#include "server/base/host_bytes.h"
#include "server/engine/usage.h"
#include "server/plan/plan.h"

namespace pixmill {

class HeldTensor;

struct Caller {
  // Stands for its token. Handles and regions are seen only by the owner that made them.
  std::string owner;
  // Clients get equal shares of the devices and of the room to wait.
  uint64_t client = 0;
  // Whether it is on this host, and so may use shared memory.
  bool local = true;
  // For metrics and the log. Empty if its token has none.
  std::string token_name;
};

// How long an answer is of use.
struct StopCondition {
  Time deadline = Time::max();
  // May be empty. Called on any thread until the request is answered, so it must not block.
  std::function<bool()> cancelled;

  Status Check(Time now) const {
    if (now >= deadline) return absl::DeadlineExceededError("the request expired while it waited");
    return cancelled && cancelled() ? absl::CancelledError("the call was cancelled") : OkStatus();
  }
};

// By input name, in place of Tensor.data.
using InputData = std::map<std::string, HostBytes>;

struct Request {
  v1::RunRequest message;
  InputData data;
  // Adds `unread_bytes` to `data`, if it is set. It is called within Engine::Run() once the request
  // is admitted and has a device, so that the bytes go straight to that device's pinned memory.
  std::function<Status(const HostAllocator&, InputData&)> read_data;
  int64_t unread_bytes = 0;
  // Further inputs, from Engine::MakeConstant(). Their names must differ from the message's.
  std::map<std::string, std::shared_ptr<HeldTensor>> constants;

  Caller caller;
  StopCondition stop_condition;
  // Unset leaves the choice to the engine.
  std::optional<int> device;
  // The daemon's own, so it stays out of the metrics of clients' requests.
  bool warm_up = false;
  // May be null. It is complete by the time of the answer.
  std::shared_ptr<Usage> usage;
};

// An unread slice of a small result would keep its whole batch's results in memory.
inline constexpr int64_t kLargestCopiedOutput = kLargestPacked;

struct Reply {
  v1::RunResponse message;
  // One for each output; unused where the output has a handle or a shared span.
  std::vector<HostBytes> data;
  // The reply counts against max-queued-bytes for as long as this, or any of `data`, lives.
  std::shared_ptr<void> charge;
};

}  // namespace pixmill
