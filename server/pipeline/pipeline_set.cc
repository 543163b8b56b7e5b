#include "server/pipeline/pipeline_set.h"

#include <spdlog/spdlog.h>

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"

namespace pixmill {
namespace {

// Gives `old` if the files have not changed, so that its constants are not placed twice.
StatusOr<std::shared_ptr<const Pipeline>> Current(const std::filesystem::path& folder,
                                                  const std::string& file_name,
                                                  const std::shared_ptr<const Pipeline>& old,
                                                  Engine& engine,
                                                  const StopCondition& stop_condition) try {
  ASSIGN_OR_RETURN(PipelineSource source, ReadPipeline(folder, file_name, engine.limits()));
  if (old != nullptr && old->IsFrom(source)) return old;
  return Pipeline::Prepare(std::move(source), engine, stop_condition);
} catch (const std::bad_alloc&) {
  return Within(file_name, NoHostMemory());
}

std::string AsUtf8(const std::string& text) {
  const bool valid = google::protobuf::internal::IsStructurallyValidUTF8(text);
  return valid ? text : absl::CHexEscape(text);
}

}  // namespace

PipelineSet::PipelineSet(std::filesystem::path folder, Engine& engine)
    : folder_(std::move(folder)), engine_(engine) {}

Status PipelineSet::Reload(const StopCondition& stop_condition) {
  if (folder_.empty()) return OkStatus();
  const std::lock_guard one_at_a_time(reloading_);
  ASSIGN_OR_RETURN(const auto files, ListPipelines(folder_));
  const std::shared_ptr<const Entries> before = entries();
  auto after = std::make_shared<Entries>();
  int serving = 0;
  std::vector<std::string> broken_files;
  std::set<std::string> names;
  for (const auto& [name, file_name] : files) {
    const auto old = before->contains(name) ? before->at(name).serving : nullptr;
    const auto current = Current(folder_, file_name, old, engine_, stop_condition);
    RETURN_IF_ERROR(stop_condition.Check(Clock::now()));
    Entry entry{current.value_or(old), current.status()};
    if (!current.ok()) {
      spdlog::error("a pipeline is broken{}: {}", old ? ", so its last good version serves" : "",
                    std::string(entry.fault.message()));
    } else if (entry.serving != old) {
      spdlog::info("loaded the pipeline {}", name);
    }
    serving += entry.serving != nullptr ? 1 : 0;
    if (!entry.fault.ok()) broken_files.push_back(Quote(file_name));
    if (!IsPipelineName(name)) continue;
    names.insert(name);
    after->emplace(name, std::move(entry));
  }
  const auto broken = static_cast<int>(broken_files.size());
  engine_.metrics().SetPipelineNames(names);
  {
    const std::lock_guard lock(mutex_);
    entries_ = std::move(after);
    broken_files_ = std::move(broken_files);
  }
  engine_.metrics().SetPipelines(serving, broken);
  spdlog::info("pipelines: {} serving, {} broken", serving, broken);
  return OkStatus();
}

Status PipelineSet::CheckAllLoaded() const {
  const std::lock_guard lock(mutex_);
  if (!broken_files_.empty()) {
    return absl::FailedPreconditionError(
        StrCat("these pipeline files do not load: ", absl::StrJoin(broken_files_, ", ")));
  }
  if (folder_.empty() || !entries_->empty()) return OkStatus();
  return absl::FailedPreconditionError(
      StrCat("--pipelines: ", Quote(folder_.string()), " has no NAME.json"));
}

std::shared_ptr<const PipelineSet::Entries> PipelineSet::entries() const {
  const std::lock_guard lock(mutex_);
  return entries_;
}

StatusOr<std::shared_ptr<const Pipeline>> PipelineSet::Find(const std::string& name) const {
  const std::shared_ptr<const Entries> all = entries();
  const auto found = all->find(name);
  if (found != all->end() && found->second.serving != nullptr) return found->second.serving;
  std::string message = StrCat("pipeline ", Quote(name), " is not loaded");
  if (found != all->end()) absl::StrAppend(&message, ": ", found->second.fault.message());
  if (folder_.empty()) message += "; the daemon was started without --pipelines";
  return MakeError(absl::StatusCode::kNotFound, Reason::kUnknownPipeline, message);
}

Status PipelineSet::Expand(Request& request) const {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Pipeline> pipeline,
                   Find(request.message.pipeline()));
  return pipeline->Expand(request);
}

Status PipelineSet::Expand(BatchRequest& request) const {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Pipeline> pipeline,
                   Find(request.common.message.pipeline()));
  return pipeline->Expand(request);
}

std::vector<v1::PipelineInfo> PipelineSet::Describe() const {
  const std::shared_ptr<const Entries> all = entries();
  std::vector<v1::PipelineInfo> infos;
  for (const auto& [name, entry] : *all) {
    if (entry.serving != nullptr) infos.push_back(entry.serving->info());
  }
  return infos;
}

std::map<std::string, std::string> PipelineSet::Faults() const {
  const std::shared_ptr<const Entries> all = entries();
  std::map<std::string, std::string> faults;
  for (const auto& [name, entry] : *all) {
    // A parser's message may quote bytes of the file, and protobuf sends only UTF-8.
    if (!entry.fault.ok()) faults[name] = AsUtf8(std::string(entry.fault.message()));
  }
  return faults;
}

}  // namespace pixmill
