// The one way from a gRPC call to the engine, whichever protocol the call speaks.
#pragma once

#include <grpcpp/server_context.h>

#include <memory>
#include <mutex>
#include <set>

#include "server/engine/engine.h"
#include "server/engine/pipeline_catalog.h"
#include "server/rpc/call_watch.h"
#include "server/rpc/unary_call.h"

namespace pixmill {

class OrderedStream;
class Tokens;

// Thread-safe.
class Gateway {
 public:
  // All must outlive it. Without `tokens` every caller is let in. `pipelines` may be null too.
  Gateway(Engine& engine, const Tokens* tokens, const PipelineCatalog* pipelines)
      : engine_(engine), tokens_(tokens), pipelines_(pipelines) {}

  // Every call begins with this. UNAUTHENTICATED without a valid token.
  StatusOr<Caller> Identify(const grpc::ServerContextBase& context) const;
  // For a stream, whose token may have been withdrawn since it began.
  Status Recheck(const Caller& caller) const;
  // Ends the streams, handles and regions of tokens that are no longer valid.
  void EndWhatWasWithdrawn();
  // The call's deadline and cancellation. It refers to `context`, so the call must not finish until
  // its requests are answered.
  static Patience PatienceOf(const grpc::CallbackServerContext& context);

  // Engine::Run(), with a named pipeline filled in, counted in the metrics, and logged.
  int64_t Run(Request request, Time arrived, Engine::Done done);
  // The same for Engine::RunBatch().
  void RunBatch(BatchRequest request, Time arrived, Engine::BatchDone done);
  // Counts and logs a request that never gets to Run(): one refused, or one run as several.
  void Ended(const std::string& id, const Status& status, Time arrived);

  std::vector<v1::PipelineInfo> DescribePipelines() const;
  Engine& engine() const { return engine_; }

  CallWatch& blocking_calls() { return blocking_calls_; }
  UnreadAnswers& unread_answers() { return unread_answers_; }
  // Cancels what has waited for its client since before `time`: any call that holds a thread, and
  // the others too if the daemon is short of room.
  void CancelStalled(Time time);
  // Whether no call is in progress, and no answer unsent.
  bool idle();

  // For shutting down: streams answer what they have accepted, and end with UNAVAILABLE.
  void EndStreams();

 private:
  friend class OrderedStream;

  // Fills in the call's pipeline, and gives a `done` that also counts it; or else refuses it.
  template <typename Call, typename Done>
  std::optional<Done> Prepare(Call& call, const v1::RunRequest& message, Time arrived, Done done);
  // False once streams are being ended.
  bool AddStream(std::shared_ptr<OrderedStream> stream);
  void RemoveStream(const std::shared_ptr<OrderedStream>& stream);
  // A copy, since ending a stream removes it.
  std::set<std::shared_ptr<OrderedStream>> OpenStreams();

  Engine& engine_;
  const Tokens* const tokens_;
  const PipelineCatalog* const pipelines_;

  CallWatch blocking_calls_;
  UnreadAnswers unread_answers_;
  std::mutex mutex_;
  std::set<std::shared_ptr<OrderedStream>> streams_;
  bool ending_ = false;
};

}  // namespace pixmill
