// Where each attempt of a call goes, and whether another follows.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pixmill/client/internal/replicas.h"

namespace pixmill::client::internal {

// What ties a call to one replica.
struct Affinity {
  static Affinity Of(const v1::RunRequest& request);
  static Affinity Of(const v1::BatchRequest& request);
  void Add(const Affinity& other);

  std::vector<std::string> handles;
  std::vector<std::string> regions;
  bool home = false;  // It makes a handle.
  bool writes_shared = false;
};

// Shared memory that this client owns, and so can register again: when a daemon has lost it, and
// after a call that the daemon may still be running, since unregistering waits for that call.
class Region {
 public:
  Region(std::string key, int64_t bytes) : key_(std::move(key)), bytes_(bytes) {}

  const std::string& key() const { return key_; }

  // The daemon's name for it on `channel`. Blocks if it must be registered first.
  absl::StatusOr<std::string> IdOn(const ChannelPtr& channel, const Replicas& replicas,
                                   Time deadline);
  // The next IdOn() registers it again, unless that was done since it gave `id`.
  void MarkStale(const std::string& id);
  void Unregister(const Replicas& replicas, Time deadline);

 private:
  absl::Status UnregisterLocked(const Replicas& replicas, Time deadline);

  const std::string key_;
  const int64_t bytes_;
  std::mutex mutex_;
  ChannelPtr channel_;
  std::string id_;
  bool stale_ = false;
};

// Regions by the name that the user's spans have: the first id that each had. Thread-safe.
class Regions {
 public:
  void Add(const std::string& name, std::shared_ptr<Region> region);
  void Remove(const std::string& name);
  std::shared_ptr<Region> Find(const std::string& name);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Region>> by_name_;
};

struct Outcome {
  absl::Status status;
  // Whether the daemon is known to have done with the request.
  bool settled = true;
  // Empty unless it may have reached a daemon.
  std::string request_id;
};

// Of one call: Prepare(), send on channel(), EndAttempt(), and so on.
class Attempts {
 public:
  Attempts(Replicas& replicas, Regions& regions, Affinity affinity, const CallOptions& options);

  // Blocks only to choose a home or to register a region again.
  absl::Status Prepare();
  const ChannelPtr& channel() const { return channel_; }
  Time deadline() const { return deadline_; }
  // Sets the deadline, the token and the id, which is the same for every attempt.
  void Configure(grpc::ClientContext& context) const;

  // Whether the request must pass through Rename(), since a region has a new id.
  bool renames() const;
  void Rename(v1::RunRequest& request) const;
  void Rename(v1::BatchRequest& request) const;

  Outcome OutcomeOf(const grpc::Status& status, const grpc::ClientContext& context) const;
  // When to try again, if at all. If not, the call's status is outcome.status, which then
  // has the request's id, or says that it was stopped.
  std::optional<Time> EndAttempt(Outcome& outcome);

 private:
  struct Use {
    std::string name;
    std::shared_ptr<Region> region;
    std::string id;
  };

  // Of a Tensor, an Output or Files.
  template <typename Message>
  void RenameSpan(Message& message) const;
  template <typename Request>
  void RenameInputsAndOutputs(Request& request) const;
  absl::Status ChooseChannel();
  std::optional<Time> NextAttempt(Outcome& outcome);
  bool CanRepeat(const Outcome& outcome) const;
  bool OutageIsTooLong(Time now);

  Replicas& replicas_;
  const Affinity affinity_;
  const std::stop_token stop_;
  const std::string request_id_;
  Time deadline_ = Time::max();
  std::vector<Use> uses_;
  ChannelPtr channel_;
  bool tied_by_handle_ = false;
  int failures_ = 0;
  Time first_failure_;
};

}  // namespace pixmill::client::internal
