#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/base/clock.h"
#include "server/base/device_traits.h"
#include "server/base/thread_pool.h"
#include "server/device/binary_store.h"
#include "server/device/discovery.h"
#include "server/device/driver_watch.h"

namespace pixmill {

class ChildCompilers;

struct Program {
  KernelSpec spec;
  // One for each queue, since a kernel's arguments are state.
  std::vector<cl::Kernel> kernels;
};

// A device's compiled kernels, least recently used out first. Thread-safe.
class ProgramCache {
 public:
  // "compiled", "loaded" (from disk) or "failed", and how long it took.
  using Observer = std::function<void(const char* outcome, Duration)>;
  using Result = StatusOr<std::vector<std::shared_ptr<Program>>>;

  struct Options {
    int max_programs = 512;
    std::filesystem::path folder;
    int64_t max_disk_bytes = int64_t{256} << 20;
    Observer observer;
    // A program that knows kCompileArgument. Without one, a compile on PoCL holds up every launch.
    std::filesystem::path compiler;
  };

  ProgramCache(cl::Context context, DeviceInfo device, int queues, Options options);
  ~ProgramCache();

  // Never blocks. Calls `done` with one program per spec: at once if all are in memory, otherwise
  // from a thread of the cache's own. An evicted program lives on while someone holds it.
  // Once `wanted` gives an error, that is the result, and nothing more is built for this caller.
  void Get(const std::vector<KernelSpec>& specs, std::function<void(Result)> done,
           std::function<Status()> wanted = {});
  // Get(), for a thread that may wait.
  std::future<Result> Ask(const std::vector<KernelSpec>& specs);
  // For a lost device: all who wait, now or later, get UNAVAILABLE.
  void Abandon();

  int size() const;
  const DriverWatch& watch() const { return watch_; }

 private:
  struct Request;
  struct Entry {
    std::shared_ptr<Program> program;  // Null while it is being built.
    uint64_t last_use = 0;
    std::vector<std::pair<std::shared_ptr<Request>, size_t>> waiting;
  };

  using Requests = std::vector<std::shared_ptr<Request>>;

  void BuildAndNotify(const KernelSpec& spec);
  // Each needs the lock, and adds to `finished` the requests that now wait for nothing.
  bool DropUnwanted(const std::string& key, Requests& finished);
  static void FinishEntry(Entry& entry, const StatusOr<std::shared_ptr<Program>>& program,
                          Requests& finished);
  StatusOr<std::shared_ptr<Program>> Build(const KernelSpec& spec, const char*& outcome) const;
  StatusOr<cl::Program> LoadOrCompile(const KernelSpec& spec, const char*& outcome) const;
  std::vector<std::shared_ptr<Program>> Evict();

  const cl::Context context_;
  const DeviceInfo device_;
  const int queues_;
  const Options options_;
  const BinaryStore store_;
  // Null if this process compiles.
  std::unique_ptr<ChildCompilers> compilers_;

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  uint64_t uses_ = 0;
  bool abandoned_ = false;
  DriverWatch watch_;
  ThreadPool builders_;  // Last, so that it stops first.
};

}  // namespace pixmill
