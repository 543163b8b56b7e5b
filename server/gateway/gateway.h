// The one way from a front end to the engine. It knows no transport.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/engine/engine.h"
#include "server/engine/pipeline_catalog.h"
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
  Gateway(Engine& engine, const Tokens* tokens, const PipelineCatalog& pipelines)
      : engine_(engine), tokens_(tokens), pipelines_(pipelines) {}

  // Every call begins with this. UNAUTHENTICATED without a valid token.
  StatusOr<Caller> Identify(const Peer& peer) const;
  // For a stream, whose token may have been withdrawn since it began.
  Status Recheck(const Caller& caller) const;
  // Ends the handles and regions of tokens that are no longer valid.
  void EndWhatWasWithdrawn();
  bool needs_token() const { return tokens_ != nullptr; }

  // RESOURCE_EXHAUSTED if the daemon has no room for a message of this size.
  StatusOr<Arrival> Admit(const Caller& caller, int64_t bytes);
  // Engine::Run(), with a named pipeline filled in, counted in the metrics, and logged.
  int64_t Run(Request request, Time arrived, Engine::Done done);
  // The same for Engine::RunBatch().
  void RunBatch(BatchRequest request, Time arrived, Engine::BatchDone done);
  // Counts and logs a request that never gets to Run(): one refused, or one run as several.
  void Ended(const std::string& id, const Status& status, Time arrived);

  // The daemon's version, devices, limits and pipelines.
  v1::DescribeResponse Describe() const;
  Engine& engine() const { return engine_; }

 private:
  // Fills in the call's pipeline, and gives a `done` that also counts it; or else refuses it.
  template <typename Call, typename Done>
  std::optional<Done> Prepare(Call& call, const v1::RunRequest& message, Time arrived, Done done);

  Engine& engine_;
  const Tokens* const tokens_;
  const PipelineCatalog& pipelines_;
};

}  // namespace pixmill
