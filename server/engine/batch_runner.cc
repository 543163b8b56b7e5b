#include "server/engine/batch_runner.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <unordered_map>

#include "kernels/lib/params.h"
#include "server/base/checked.h"
#include "server/batch/launch_order.h"
#include "server/batch/teams.h"
#include "server/engine/transfer_runs.h"
#include "server/plan/memory.h"
#include "server/plan/work.h"

namespace pixmill {
namespace {

// The default max-work is about ten seconds.
constexpr int64_t kSlicesInMaxWork = 100;

struct Address {
  Slab* slab = nullptr;  // Null is the workspace.
  int64_t offset = 0;
};

void AddOnce(std::vector<Slab*>& slabs, Slab* slab) {
  if (slab != nullptr && std::ranges::count(slabs, slab) == 0) slabs.push_back(slab);
}

using Results = std::vector<std::pair<Buffer*, HostBytes>>;

// A Prefix's bytes, which are downloaded once their length has been.
struct LateResult {
  Buffer* buffer = nullptr;
  Address address;
  HostBytes length;
};

bool IsPrefixed(const Plan& plan, BufferId buffer) {
  return std::ranges::count(plan.prefixes, buffer, &Prefix::bytes) > 0;
}

StatusOr<std::vector<Transfer>> DownloadsOf(const std::vector<LateResult>& late,
                                            const HostAllocator& allocate, Results& results) try {
  std::vector<Transfer> downloads;
  for (const auto& [buffer, address, length] : late) {
    uint32_t size = 0;
    std::memcpy(&size, length.data(), sizeof(size));
    ASSIGN_OR_RETURN(const HostBytes bytes, allocate(std::min<int64_t>(size, buffer->bytes)));
    if (bytes.size() > 0) downloads.push_back({address.slab, address.offset, bytes});
    results.emplace_back(buffer, bytes);
  }
  return downloads;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

// Lays a batch out in a workspace: each plan's own part, the runs, the small results,
// the packed buffers, and the tables.
class Layout {
 public:
  Layout(std::span<Plan* const> plans, const DeviceTraits& traits, bool with_runs);

  // Each adds every launch of every plan.
  void AddLaunches(std::span<const std::shared_ptr<Program>> programs);
  void AddMergedLaunches(std::span<const std::vector<Program*>> programs);
  // Adds the transfers. `results` receives each downloaded buffer and where its bytes will be.
  StatusOr<Commands> Finish(const HostAllocator& allocate, Results& results);

 private:
  // Rows that can share a launch.
  struct Table {
    std::vector<Slab*> slabs;
    std::vector<uint32_t> ends;
    std::vector<int64_t> group_work;
    std::string rows;
  };

  struct PlanLaunch {
    size_t plan = 0;
    const Launch* launch = nullptr;
  };

  // Gives its offset.
  int64_t Pack(const Buffer& buffer);
  void AddUploadRun(const TransferRun& run);
  void AddDownloadRun(const TransferRun& run);
  // A row that `follows` in a team has no work-groups of its own.
  bool TryAddRow(const Row& row, const std::vector<Address>& addresses, bool follows, Table& table);
  // Gives the work-group at which a dispatch that starts at `first` ends, and counts its work.
  int64_t EndOfDispatch(const Table& table, int64_t first);
  void AddTable(const Table& table, Program* program);
  std::vector<Team> TeamsOf(std::span<const PlanLaunch> launches) const;
  // As one launch. `for_teams` is the program of their TeamKernel, if all have the same.
  void AddTogether(std::span<const PlanLaunch> launches, Program* program, Program* for_teams);

  std::span<Plan* const> plans_;
  const DeviceTraits& traits_;
  int64_t slice_work_;
  int64_t work_since_pause_ = 0;
  std::vector<std::vector<Address>> addresses_;  // By plan and buffer.
  std::unordered_map<const Buffer*, int64_t> offsets_in_runs_;
  // Plans from one draft share their constants, which are then packed once.
  std::map<std::pair<const uint8_t*, int64_t>, int64_t> offsets_of_constants_;
  std::vector<std::pair<const Buffer*, int64_t>> packed_;
  int64_t results_start_ = 0;
  int64_t packed_start_ = 0;
  int64_t tables_start_ = 0;
  std::string tables_;
  Commands commands_;
};

Layout::Layout(std::span<Plan* const> plans, const DeviceTraits& traits, bool with_runs)
    : plans_(plans), traits_(traits), slice_work_(DefaultMaxWork(traits) / kSlicesInMaxWork) {
  for (const Plan* plan : plans) results_start_ += plan->workspace_bytes;
  if (with_runs) {
    for (const TransferRun& run : FindUploadRuns(plans)) AddUploadRun(run);
    for (const TransferRun& run : FindDownloadRuns(plans)) AddDownloadRun(run);
  }
  packed_start_ = results_start_;
  for (const Plan* plan : plans) {
    for (const Buffer& buffer : plan->buffers) {
      if (buffer.place == Buffer::Place::kResult) packed_start_ += PaddedSize(buffer.bytes);
    }
  }
  tables_start_ = packed_start_;
  int64_t next_result = results_start_;
  int64_t plan_start = 0;
  for (const Plan* plan : plans) {
    std::vector<Address>& addresses = addresses_.emplace_back();
    for (const Buffer& buffer : plan->buffers) {
      if (buffer.place == Buffer::Place::kHeld) {
        addresses.push_back({buffer.held->slab(), buffer.held->offset()});
      } else if (offsets_in_runs_.contains(&buffer)) {
        addresses.push_back({nullptr, offsets_in_runs_.at(&buffer)});
      } else if (buffer.place == Buffer::Place::kPacked) {
        addresses.push_back({nullptr, Pack(buffer)});
      } else if (buffer.place == Buffer::Place::kResult) {
        addresses.push_back({nullptr, next_result});
        next_result += PaddedSize(buffer.bytes);
      } else {
        addresses.push_back({nullptr, plan_start + buffer.offset});
      }
    }
    plan_start += plan->workspace_bytes;
  }
}

int64_t Layout::Pack(const Buffer& buffer) {
  if (buffer.constant && plans_.size() > 1) {
    const auto [found, is_new] =
        offsets_of_constants_.try_emplace({buffer.host.data(), buffer.bytes}, tables_start_);
    if (!is_new) return found->second;
  }
  packed_.emplace_back(&buffer, tables_start_);
  return std::exchange(tables_start_, tables_start_ + PaddedSize(buffer.bytes));
}

void Layout::AddUploadRun(const TransferRun& run) {
  const HostBytes& first = run.front()->host;
  for (const Buffer* buffer : run) {
    offsets_in_runs_[buffer] = results_start_ + (buffer->host.data() - first.data());
  }
  const int64_t bytes = run.back()->host.data() + run.back()->bytes - first.data();
  // The plans keep the rest alive.
  commands_.uploads.push_back({nullptr, results_start_, first.Slice(0, bytes)});
  results_start_ += PaddedSize(bytes);
}

void Layout::AddDownloadRun(const TransferRun& run) {
  const HostBytes& first = run.front()->destination;
  const int64_t stride = PaddedSize(first.size());
  results_start_ = RoundUp(results_start_, stride);
  commands_.strided_downloads.push_back(
      {results_start_, stride, first, run[1]->destination.data() - first.data(), std::ssize(run)});
  for (const Buffer* buffer : run) {
    offsets_in_runs_[buffer] = results_start_;
    results_start_ += stride;
  }
}

bool Layout::TryAddRow(const Row& row, const std::vector<Address>& addresses, bool follows,
                       Table& table) {
  const int64_t end =
      table.ends.empty() ? row.groups : table.ends.back() + (follows ? 0 : row.groups);
  std::vector<Slab*>& slabs = table.slabs;
  const size_t earlier_slabs = slabs.size();
  std::array<uint64_t, kRowOperands> operands{};
  for (size_t i = 0; i < row.operands.size(); ++i) {
    const Operand& operand = row.operands[i];
    if (operand.buffer < 0) continue;
    const auto [slab, offset] = addresses[operand.buffer];
    AddOnce(slabs, slab);
    if (operand.written) AddOnce(commands_.written, slab);
    const uint64_t slot = slab == nullptr ? 0 : std::ranges::find(slabs, slab) - slabs.begin() + 1;
    operands.at(i) = slot << kSlotShift | static_cast<uint64_t>(offset + operand.offset);
  }
  if (!table.ends.empty() && (slabs.size() > kSlabsPerLaunch || end > INT32_MAX)) {
    slabs.resize(earlier_slabs);
    return false;
  }
  if (follows && !table.ends.empty()) {
    table.group_work[std::ranges::lower_bound(table.ends, end) - table.ends.begin()] +=
        row.group_work;
  }
  table.ends.push_back(static_cast<uint32_t>(end));
  table.group_work.push_back(std::max<int64_t>(row.group_work, 1));
  table.rows.append(reinterpret_cast<const char*>(operands.data()), sizeof(operands));
  table.rows += row.params;
  table.rows.resize(RoundUp(std::ssize(table.rows), kRowAlignment));
  return true;
}

int64_t Layout::EndOfDispatch(const Table& table, int64_t first) {
  const int64_t most = std::min<int64_t>(table.ends.back(), first + traits_.max_groups);
  // Fewer would leave part of the device idle.
  const int64_t least = first + int64_t{traits_.compute_units} * (traits_.gpu ? 8 : 1);
  int64_t end = first;
  for (size_t row = std::ranges::upper_bound(table.ends, first) - table.ends.begin(); end < most;
       ++row) {
    const int64_t row_end = std::min<int64_t>(table.ends[row], most);
    const int64_t fitting =
        CeilDiv(std::max<int64_t>(slice_work_ - work_since_pause_, 0), table.group_work[row]);
    const int64_t taken = std::min(row_end - end, std::max(fitting, least - end));
    work_since_pause_ =
        SaturatingAdd(work_since_pause_, SaturatingMultiply(taken, table.group_work[row]));
    end += taken;
    if (end < row_end) break;
  }
  return end;
}

void Layout::AddTable(const Table& table, Program* program) {
  const int64_t offset = tables_start_ + std::ssize(tables_);
  tables_.append(reinterpret_cast<const char*>(table.ends.data()),
                 table.ends.size() * sizeof(uint32_t));
  tables_.resize(RoundUp(std::ssize(tables_), kRowAlignment));
  tables_ += table.rows;
  for (int64_t first = 0; first < table.ends.back();) {
    const bool after_pause = work_since_pause_ >= slice_work_;
    if (after_pause) work_since_pause_ = 0;
    const int64_t end = EndOfDispatch(table, first);
    commands_.dispatches.push_back(
        {program, table.slabs, offset, static_cast<uint32_t>(table.ends.size()),
         static_cast<uint32_t>(first), static_cast<uint32_t>(end - first), after_pause});
    first = end;
  }
}

std::vector<Team> Layout::TeamsOf(std::span<const PlanLaunch> launches) const {
  using Place = std::pair<uintptr_t, int64_t>;
  const std::optional<TeamKernel>& first = launches.front().launch->for_teams;
  if (!first) return {};
  std::vector<TeamCandidate<Place>> rows;
  for (const auto& [plan, launch] : launches) {
    if (!launch->for_teams || launch->for_teams->kernel != first->kernel) return {};
    const Row& row = launch->rows.front();
    const Operand& common = row.operands[first->common_operand];
    const auto [slab, offset] = addresses_[plan][common.buffer];
    rows.push_back({{reinterpret_cast<uintptr_t>(slab), offset + common.offset}, row.groups});
  }
  return FormTeams<Place>(rows, first->size, first->least_groups);
}

void Layout::AddTogether(std::span<const PlanLaunch> launches, Program* program,
                         Program* for_teams) {
  const std::vector<Team> teams = TeamsOf(launches);
  if (!teams.empty()) program = for_teams;
  Table table;
  const auto add = [&](const PlanLaunch& each, bool follows) {
    for (const Row& row : each.launch->rows) {
      while (!TryAddRow(row, addresses_[each.plan], follows, table)) {
        AddTable(std::exchange(table, {}), program);
      }
    }
  };
  for (const Team& team : teams) {
    for (const size_t member : team) add(launches[member], member != team.front());
  }
  if (teams.empty()) {
    for (const PlanLaunch& each : launches) add(each, false);
  }
  AddTable(table, program);
}

void Layout::AddLaunches(std::span<const std::shared_ptr<Program>> programs) {
  const size_t count = plans_.front()->launches.size();
  std::vector<PlanLaunch> launches(plans_.size());
  for (size_t i = 0, next_for_teams = count; i < count; ++i) {
    for (size_t plan = 0; plan < plans_.size(); ++plan) {
      launches[plan] = {plan, &plans_[plan]->launches[i]};
    }
    const bool has_teams = launches.front().launch->for_teams.has_value();
    AddTogether(launches, programs[i].get(),
                has_teams ? programs[next_for_teams++].get() : nullptr);
  }
}

void Layout::AddMergedLaunches(std::span<const std::vector<Program*>> programs) {
  std::vector<std::vector<Program*>> of_launches;
  std::vector<size_t> next_launch(plans_.size());
  std::vector<size_t> next_for_teams;
  for (size_t plan = 0; plan < plans_.size(); ++plan) {
    const auto first = programs[plan].begin();
    of_launches.emplace_back(first, first + std::ssize(plans_[plan]->launches));
    next_for_teams.push_back(plans_[plan]->launches.size());
  }
  for (const auto& [program, plans] : MergeLaunches<Program*>(of_launches)) {
    std::vector<PlanLaunch> launches;
    Program* for_teams = nullptr;
    for (const size_t plan : plans) {
      launches.push_back({plan, &plans_[plan]->launches[next_launch[plan]++]});
      if (launches.back().launch->for_teams) for_teams = programs[plan][next_for_teams[plan]++];
    }
    AddTogether(launches, program, for_teams);
  }
}

StatusOr<Commands> Layout::Finish(const HostAllocator& allocate, Results& results) {
  HostBytes packed;
  if (!tables_.empty()) {
    commands_.workspace_bytes = tables_start_ + std::ssize(tables_);
    ASSIGN_OR_RETURN(packed, allocate(commands_.workspace_bytes - packed_start_));
    std::memcpy(packed.data() + (tables_start_ - packed_start_), tables_.data(), tables_.size());
    for (const auto& [buffer, offset] : packed_) {
      std::copy_n(buffer->host.data(), buffer->bytes, packed.data() + (offset - packed_start_));
    }
    commands_.uploads.push_back({nullptr, packed_start_, packed});
  }
  HostBytes small_results;
  if (packed_start_ > results_start_) {
    ASSIGN_OR_RETURN(small_results, allocate(packed_start_ - results_start_));
    commands_.downloads.push_back({nullptr, results_start_, small_results});
  }
  std::vector<LateResult> late;
  for (size_t i = 0; i < plans_.size(); ++i) {
    for (size_t id = 0; id < plans_[i]->buffers.size(); ++id) {
      Buffer& buffer = plans_[i]->buffers[id];
      const auto [slab, offset] = addresses_[i][id];
      if (buffer.bytes == 0) continue;
      if (offsets_in_runs_.contains(&buffer)) {
        if (buffer.download) results.emplace_back(&buffer, buffer.destination);
        continue;
      }
      if (buffer.upload && buffer.place != Buffer::Place::kPacked) {
        commands_.uploads.push_back({slab, offset, buffer.host});
        AddOnce(commands_.written, slab);
      }
      if (buffer.place == Buffer::Place::kResult) {
        results.emplace_back(&buffer, small_results.Slice(offset - results_start_, buffer.bytes));
      } else if (buffer.download && !IsPrefixed(*plans_[i], static_cast<BufferId>(id))) {
        HostBytes result = buffer.destination;
        if (result.size() == 0) {
          ASSIGN_OR_RETURN(result, allocate(buffer.bytes));
        }
        commands_.downloads.push_back({slab, offset, result});
        results.emplace_back(&buffer, result);
      }
    }
    for (const Prefix& prefix : plans_[i]->prefixes) {
      Buffer& buffer = plans_[i]->buffers[prefix.bytes];
      if (!buffer.download || buffer.place == Buffer::Place::kResult) continue;
      const int64_t length_at = addresses_[i][prefix.length].offset - results_start_;
      late.push_back(
          {&buffer, addresses_[i][prefix.bytes], small_results.Slice(length_at, sizeof(uint32_t))});
    }
  }
  if (!late.empty()) {
    commands_.later_downloads = [late = std::move(late), allocate, &results] {
      return DownloadsOf(late, allocate, results);
    };
  }
  return std::move(commands_);
}

template <typename AddLaunches>
StatusOr<BatchReport> LayOutAndRun(std::span<Plan* const> plans, Device& device, Queue& queue,
                                   const RunBatchOptions& options,
                                   const AddLaunches& add_launches) try {
  Layout layout(plans, device.traits(), !options.separate_transfers && plans.size() > 1);
  add_launches(layout);
  Results results;
  ASSIGN_OR_RETURN(Commands commands, layout.Finish(device.host_allocator(), results));
  commands.wait_asleep = options.wait_asleep;
  commands.pause = options.pause;

  BatchReport report{.launches = static_cast<int>(commands.dispatches.size())};
  ASSIGN_OR_RETURN(report.times, queue.Run(commands));
  for (const Transfer& upload : commands.uploads) report.uploaded_bytes += upload.host.size();
  for (auto& [buffer, bytes] : results) {
    report.downloaded_bytes += bytes.size();
    buffer->host = std::move(bytes);
  }
  return report;
} catch (const std::bad_alloc&) {
  return NoHostMemory();
}

}  // namespace

std::vector<KernelSpec> KernelsOf(const Plan& plan) {
  std::vector<KernelSpec> kernels;
  kernels.reserve(plan.launches.size());
  for (const Launch& launch : plan.launches) kernels.push_back(launch.kernel);
  for (const Launch& launch : plan.launches) {
    if (launch.for_teams) kernels.push_back(launch.for_teams->kernel);
  }
  return kernels;
}

std::string BatchKind(const Plan& plan) {
  std::string kind;
  for (const Launch& launch : plan.launches) kind += launch.kernel.Key() + '\n';
  return kind;
}

bool UsesDevice(const Plan& plan) {
  return !plan.launches.empty() || std::ranges::any_of(plan.buffers, [](const Buffer& buffer) {
    // No kernel fills an empty result, but it is held all the same.
    return buffer.upload || buffer.download || (buffer.wanted_held && buffer.held == nullptr);
  });
}

Status AllocateHeld(Plan& plan, Device& device) {
  int64_t bytes = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.wanted_held && buffer.held == nullptr) bytes += PaddedSize(buffer.bytes);
  }
  if (const int64_t most = device.memory().caps().held_bytes; bytes > most) {
    return OverLimit("the request would hold ", bytes, " bytes, over max-held-bytes (", most, ")");
  }
  for (Buffer& buffer : plan.buffers) {
    if (buffer.place != Buffer::Place::kHeld || buffer.held != nullptr) continue;
    ASSIGN_OR_RETURN(buffer.held, device.memory().Allocate(PaddedSize(buffer.bytes)));
  }
  // With no room to keep one, it stays in the workspace.
  for (const Derivation& derivation : plan.derivations) {
    Buffer& buffer = plan.buffers[derivation.result];
    buffer.held = device.memory().Allocate(PaddedSize(buffer.bytes)).value_or(nullptr);
    if (buffer.held != nullptr) buffer.place = Buffer::Place::kHeld;
  }
  return OkStatus();
}

StatusOr<BatchReport> RunBatch(std::span<Plan* const> plans,
                               std::span<const std::shared_ptr<Program>> programs, Device& device,
                               Queue& queue, const RunBatchOptions& options) {
  return LayOutAndRun(plans, device, queue, options,
                      [&](Layout& layout) { layout.AddLaunches(programs); });
}

StatusOr<BatchReport> RunUnlikePlans(std::span<Plan* const> plans,
                                     std::span<const std::vector<Program*>> programs,
                                     Device& device, Queue& queue, const RunBatchOptions& options) {
  return LayOutAndRun(plans, device, queue, options,
                      [&](Layout& layout) { layout.AddMergedLaunches(programs); });
}

}  // namespace pixmill
