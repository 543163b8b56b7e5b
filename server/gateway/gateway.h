// The one way from a front end to the engine. It knows no transport.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/engine/engine.h"
#include "server/engine/pipeline_catalog.h"
#include "server/gateway/request_log.h"
#include "server/gateway/tokens.h"

namespace pixmill {

// What a transport knows of who is calling.
struct Peer {
  // Equal for the calls of one connection.
  std::string_view address;
  // Whether it is on this host.
  bool local = false;
  // The value of the call's `authorization` header, or empty.
  std::string_view authorization;
};

// Thread-safe.
class Gateway {
 public:
  // A message that has arrived, and is yet to be parsed.
  struct Arrival {
    // Counts the message against max-queued-bytes.
    std::shared_ptr<Admission::Ticket> ticket;
    // The least loaded device, whose pinned memory should take the message's tensors.
    std::shared_ptr<DeviceWorker> worker;
  };

  // All must outlive it. Without `tokens` every caller is let in.
  Gateway(Engine& engine, const Tokens* tokens, const PipelineCatalog& pipelines,
          const RequestLogOptions& log = {});

  // Every call begins with this. UNAUTHENTICATED without a valid token.
  StatusOr<Caller> Identify(const Peer& peer) const;
  // For a stream, whose token may have been withdrawn since it began.
  Status Recheck(const Caller& caller) const;
  // After the tokens have changed: ends the handles and regions of those that are no longer valid,
  // and gives new names their series.
  void FollowTokens();
  bool needs_token() const { return tokens_ != nullptr; }

  // RESOURCE_EXHAUSTED if the daemon has no room for a message of this size.
  StatusOr<Arrival> Admit(const Caller& caller, int64_t bytes);
  // Engine::Run(), with a named pipeline filled in, counted in the metrics, and logged.
  int64_t Run(Request request, RequestRecord record, Engine::Done done);
  // The same for Engine::RunBatch().
  void RunBatch(BatchRequest request, RequestRecord record, Engine::BatchDone done);
  // Counts and logs a request that never gets to Run(): one refused, or one run as several.
  void Ended(const RequestRecord& record, const Status& status);
  // Logs a call that is no run, such as an upload, if it failed.
  void LogIfFailed(const RequestRecord& record, const Status& status);

  // The daemon's version, devices, limits and pipelines.
  v1::DescribeResponse Describe() const;
  Engine& engine() const { return engine_; }

 private:
  // Fills in the call's pipeline, and gives a `done` that also counts it; or else refuses it.
  template <typename Call, typename Done>
  std::optional<Done> Prepare(Call& call, Request& common, RequestRecord record, Done done);

  Engine& engine_;
  const Tokens* const tokens_;
  const PipelineCatalog& pipelines_;
  RequestLog log_;
};

}  // namespace pixmill
