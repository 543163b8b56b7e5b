#include "server/device/program_cache.h"

#include <algorithm>

#include "server/device/compiler.h"
#include "server/device/kernel_source.h"
#include "server/device/pocl.h"

namespace pixmill {
namespace {

std::string BuildOptions(const cl::Device& device, const KernelSpec& spec) {
  const bool exact_division =
      (device.getInfo<CL_DEVICE_SINGLE_FP_CONFIG>() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return StrCat("-cl-std=CL1.2 -w", exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
                " -DGROUP=", spec.group_size, spec.options);
}

std::optional<cl::Program> Load(const cl::Context& context, const cl::Device& device,
                                const std::string& binary, const std::string& options) {
  if (binary.empty()) return std::nullopt;
  cl_int error = CL_SUCCESS;
  const cl::Program::Binaries binaries = {{binary.begin(), binary.end()}};
  const cl::Program program(context, {device}, binaries, nullptr, &error);
  if (error == CL_SUCCESS) error = program.build({device}, options.c_str());
  return error == CL_SUCCESS ? std::optional(program) : std::nullopt;
}

}  // namespace

struct ProgramCache::Request {
  std::vector<std::shared_ptr<Program>> programs;
  Status status;
  size_t missing = 0;
  std::function<void(Result)> done;
  std::function<Status()> wanted;

  void Finish() { done(status.ok() ? Result(std::move(programs)) : Result(status)); }
};

ProgramCache::ProgramCache(cl::Context context, DeviceInfo device, int queues, Options options)
    : context_(std::move(context)),
      device_(std::move(device)),
      queues_(queues),
      options_(std::move(options)),
      store_(options_.folder, options_.max_disk_bytes),
      builders_(std::clamp(UsableCores() / 2, 2, 8)) {
  // PoCL generates code under a lock that every launch needs.
  if (device_.platform == kPoclPlatform && !options_.compiler.empty()) {
    compilers_ = std::make_unique<ChildCompilers>(options_.compiler, device_.index);
  }
}

ProgramCache::~ProgramCache() = default;

void ProgramCache::Get(const std::vector<KernelSpec>& specs, std::function<void(Result)> done,
                       std::function<Status()> wanted) {
  const auto request = std::make_shared<Request>();
  request->programs.resize(specs.size());
  request->done = std::move(done);
  request->wanted = std::move(wanted);
  std::vector<std::string> keys;  // Every request takes the lock, so it is held for little else.
  keys.reserve(specs.size());
  for (const KernelSpec& spec : specs) keys.push_back(spec.Key());
  {
    const std::lock_guard lock(mutex_);
    if (abandoned_) request->status = DeviceLost();
    for (size_t i = 0; i < specs.size() && !abandoned_; ++i) {
      const auto [found, is_new] = entries_.try_emplace(std::move(keys[i]));
      Entry& entry = found->second;
      entry.last_use = ++uses_;
      request->programs[i] = entry.program;
      if (entry.program != nullptr) continue;
      entry.waiting.emplace_back(request, i);
      ++request->missing;
      if (is_new) builders_.Post([this, spec = specs[i]] { BuildAndNotify(spec); });
    }
    if (request->missing > 0) return;
  }
  request->Finish();
}

int ProgramCache::size() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(entries_.size());
}

std::future<ProgramCache::Result> ProgramCache::Ask(const std::vector<KernelSpec>& specs) {
  const auto built = std::make_shared<std::promise<Result>>();
  auto result = built->get_future();
  Get(specs, [built](Result programs) { built->set_value(std::move(programs)); });
  return result;
}

void ProgramCache::Abandon() {
  Requests finished;
  {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    for (auto& [key, entry] : entries_) FinishEntry(entry, DeviceLost(), finished);
  }
  for (const auto& request : finished) request->Finish();
}

void ProgramCache::FinishEntry(Entry& entry, const StatusOr<std::shared_ptr<Program>>& program,
                               Requests& finished) {
  for (const auto& [request, index] : std::exchange(entry.waiting, {})) {
    request->status.Update(program.status());
    request->programs[index] = program.value_or(nullptr);
    if (--request->missing == 0) finished.push_back(request);
  }
}

// Gives whether anyone still wants it.
bool ProgramCache::DropUnwanted(const std::string& key, Requests& finished) {
  const auto entry = entries_.find(key);
  std::erase_if(entry->second.waiting, [&](const auto& waiter) {
    Request& request = *waiter.first;
    if (request.wanted) request.status.Update(request.wanted());
    if (request.status.ok()) return false;
    if (--request.missing == 0) finished.push_back(waiter.first);
    return true;
  });
  if (!entry->second.waiting.empty()) return true;
  entries_.erase(entry);
  return false;
}

void ProgramCache::BuildAndNotify(const KernelSpec& spec) {
  Requests finished;
  const auto finish = [&](std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    for (const auto& request : std::exchange(finished, {})) request->Finish();
  };
  std::unique_lock lock(mutex_);
  const bool wanted = DropUnwanted(spec.Key(), finished);
  finish(lock);
  if (!wanted) return;

  const Time start = Clock::now();
  const char* outcome = nullptr;
  std::optional<DriverWatch::Visit> visit(watch_);
  const StatusOr<std::shared_ptr<Program>> program = Build(spec, outcome);
  visit.reset();

  lock.lock();
  if (abandoned_) return;
  if (options_.observer) options_.observer(program.ok() ? outcome : "failed", Clock::now() - start);
  const auto entry = entries_.find(spec.Key());
  FinishEntry(entry->second, program, finished);
  std::vector<std::shared_ptr<Program>> evicted;
  if (program.ok()) {
    entry->second.program = *program;
    evicted = Evict();
  } else {
    entries_.erase(entry);
  }
  finish(lock);
  // Freeing a program calls the driver, which may hang.
  visit.emplace(watch_);
  evicted.clear();
}

std::vector<std::shared_ptr<Program>> ProgramCache::Evict() {
  std::vector<std::shared_ptr<Program>> evicted;
  while (std::ssize(entries_) > options_.max_programs) {
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& entry) {
      return entry.second.program == nullptr ? UINT64_MAX : entry.second.last_use;
    });
    if (oldest->second.program == nullptr) break;
    evicted.push_back(std::move(oldest->second.program));
    entries_.erase(oldest);
  }
  return evicted;
}

StatusOr<cl::Program> ProgramCache::LoadOrCompile(const KernelSpec& spec,
                                                  const char*& outcome) const {
  ASSIGN_OR_RETURN(const std::string source, KernelSource(spec.name));
  const std::string options = BuildOptions(device_.handle, spec);
  const std::string key = StrCat(device_.name, "\n", device_.driver, "\n", options, "\n", source);

  outcome = "loaded";
  if (auto loaded = Load(context_, device_.handle, store_.Load(key).value_or(""), options)) {
    return *loaded;
  }
  outcome = "compiled";
  if (compilers_ != nullptr) {
    ASSIGN_OR_RETURN(const std::string binary, compilers_->Compile(spec.name, options));
    if (auto loaded = Load(context_, device_.handle, binary, options)) {
      store_.Save(key, binary);
      return *loaded;
    }
  }
  ASSIGN_OR_RETURN(cl::Program program, Compile(context_, device_.handle, spec.name, options));
  // Asked for even with no store: it makes PoCL generate its code here, not in a queue.
  if (const std::string binary = BinaryOf(program); !binary.empty()) store_.Save(key, binary);
  return program;
}

StatusOr<std::shared_ptr<Program>> ProgramCache::Build(const KernelSpec& spec,
                                                       const char*& outcome) const {
  // Before, since PoCL aborts over a library that it wrote only in part; and after, for the cause.
  const bool pocl = device_.platform == kPoclPlatform;
  if (pocl) RETURN_IF_ERROR(CheckPoclCache());
  const StatusOr<cl::Program> program = LoadOrCompile(spec, outcome);
  if (pocl && !program.ok()) RETURN_IF_ERROR(CheckPoclCache());
  RETURN_IF_ERROR(program.status());

  cl_int error = CL_SUCCESS;
  auto built = std::make_shared<Program>(Program{spec, {}});
  for (int i = 0; i < queues_; ++i) {
    built->kernels.emplace_back(*program, spec.name.c_str(), &error);
    RETURN_IF_ERROR(Check(error, "creating a kernel"));
  }
  return built;
}

}  // namespace pixmill
