#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <set>

#include "server/engine/batch_items.h"
#include "server/engine/batch_mix.h"
#include "server/engine/batch_rows.h"
#include "server/engine/batch_sizes.h"

namespace pixmill {

// One batch call. Its graph is resolved once, and each item is then an ItemJob.
//
// Items start in waves of up to a device batch, since all of them together may not fit in memory.
// The host's threads plan a wave's items side by side, and the wave goes to the device as one. An
// item for which there is no room waits for a later, smaller wave. Steps that mix rows run once
// all items have ended.
//
// If rows are joined, or padded to the largest, all items are measured first. Should the run show
// another item to be the largest, they all run again. Thread-safe.
class BatchCall : public std::enable_shared_from_this<BatchCall> {
 public:
  BatchCall(Engine& engine, BatchRequest request, Engine::BatchDone done);

  // Gives the bytes that the call is known by now to need.
  int64_t Start();

  // The rest is for its items.
  int size() const { return size_; }
  int device() const { return device_; }
  bool is_warm_up() const { return request_.common.warm_up; }
  const std::shared_ptr<Usage>& usage() const { return request_.common.usage; }
  Flow flow() const { return FlowOf(request_.common); }
  StopCondition StopConditionFor(int item) const;
  const std::shared_ptr<const Graph>& graph() const { return graph_; }
  // Its steps, outputs and options.
  const v1::RunRequest& message() const { return request_.common.message; }
  uint64_t graph_number() const { return graph_number_; }
  const RegionsInUse& regions() const { return regions_; }
  // It changes only while no item runs.
  const std::vector<int64_t>& largest() const { return largest_.in_use(); }

  // After an error from either of these the item ends with it, and is put back.
  Status CheckWindow();
  // As BatchRows::RowsOf().
  StatusOr<OutputSpans> RowsOf(int item, const std::vector<int64_t>& row_bytes,
                               const DeviceWorker& worker);
  // Takes the item's first work, and submits it once the whole wave is ready.
  void Gather(int item, std::shared_ptr<DeviceWorker> worker, DeviceWork work);
  // `awaited` is whether it never got to Gather().
  void OnItemEnded(int item, bool awaited, StatusOr<ItemResult> result);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Chunk = std::vector<int>;

  Status Prepare();
  // Sets `graph_` and `rows_`, and `mix_` if steps mix rows.
  Status PrepareRows(Graph graph, std::vector<std::string> input_names, OutputSpans spans);
  // The caller locks for these.
  // Takes the first `count` of `items` out of it.
  std::vector<Chunk> TakeChunks(std::set<int>& items, int count) const;
  std::vector<Chunk> NextWave();
  void Post(std::vector<Chunk> chunks, void (BatchCall::*work)(const Chunk&));
  void StartMeasuring();
  // Once all items have ended. False if their results stand.
  StatusOr<bool> PrepareToRunAgain();
  void RecordResult(int item, StatusOr<ItemResult> result);
  void Fail(const Status& error, int first_dropped = 0);
  // After any change: submits the wave, starts the next, or answers. It may unlock.
  void Advance(Lock& lock);
  void SubmitGathered(Lock& lock);

  void MeasureItems(const Chunk& chunk);
  void StartItems(const Chunk& chunk);
  // These two follow the last item. `mixed` is what the steps on the whole batch gave.
  void MixAndAnswer();
  StatusOr<BatchReply> Join(std::optional<ItemResult> mixed = std::nullopt);
  void Answer(StatusOr<BatchReply> reply);

  Engine& engine_;
  const Engine::InFlight in_flight_;
  BatchRequest request_;
  Engine::BatchDone done_;
  // No more items start while those that run count for this much against max-queued-bytes.
  const int64_t window_bytes_;

  // Calls PrepareRows() anew, and makes all items wait.
  std::function<Status()> prepare_run_;
  // These do not change while items run.
  std::shared_ptr<const Graph> graph_;
  uint64_t graph_number_ = 0;
  RegionsInUse regions_;
  std::optional<BatchItems> items_;
  int size_ = 0;
  int device_ = 0;

  std::mutex mutex_;
  std::optional<BatchRows> rows_;
  std::optional<BatchMix> mix_;
  LargestSizes largest_;
  struct Measuring {
    size_t chunks_left = 0;
    // Whether `largest_` has had its first guess.
    bool has_guessed = false;
    // By item. Emptied if one cannot be measured.
    std::vector<std::vector<int64_t>> row_bytes;
  } measuring_;
  std::set<int> waiting_;
  // The items that are in a wave and have not ended, with the bytes that each is known to need.
  std::map<int, int64_t> running_;
  int64_t running_bytes_ = 0;
  struct Wave {
    int size = 0;
    // Its items that have neither been gathered nor ended, and those that were put back.
    int awaited = 0;
    int put_back = 0;
    // Whether it is one item, with no other running.
    bool lone = false;
  } wave_;
  std::map<int, std::pair<std::shared_ptr<DeviceWorker>, DeviceWork>> gathered_;
  // An item whose rows do not fit. It runs to show whether it is a good one; others like it wait.
  std::optional<int> oversized_;
  std::map<int, Status> errors_;
  Status failure_;
  // After a failure, the items from this one on are not wanted.
  std::atomic<int> first_dropped_ = kMostItems;
  bool answering_ = false;
};

}  // namespace pixmill
