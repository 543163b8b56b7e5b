#include "client/cli/map.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/map_listing.h"
#include "client/cli/map_marks.h"
#include "client/cli/map_window.h"
#include "client/cli/output.h"

namespace pixmill::cli {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr int kFilesPerConnection = 4;
constexpr int kMostNamedForOneReason = 100;

// Whether every other file would fail in the same way.
bool StopsAll(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsUnauthenticated(status) ||
         absl::IsUnimplemented(status) || absl::IsNotFound(status) ||
         absl::StartsWith(status.message(), "outputs: ");
}

class ProgressBar {
 public:
  ProgressBar(size_t total, bool shown) : total_(total), shown_(shown) { Draw(0, 0); }
  ~ProgressBar() {
    if (shown_) absl::FPrintF(stderr, "\n");
  }

  void Draw(size_t finished, size_t failed) {
    constexpr size_t kWidth = 30;
    const Clock::time_point now = Clock::now();
    if (!shown_ || (now < next_draw_ && finished < total_)) return;
    next_draw_ = now + std::chrono::milliseconds(100);
    const double rate = finished / std::max(seconds(), 1e-3);
    absl::FPrintF(stderr, "\r[%-*s] %d/%d, %d failed, %.0f/s  ", static_cast<int>(kWidth),
                  std::string(kWidth * finished / total_, '#'), finished, total_, failed, rate);
  }

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  const size_t total_;
  const bool shown_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_;
};

class Mapper {
 public:
  Mapper(const MapFlags& flags, const MapJob& job) : flags_(flags), job_(job) {}

  // Gives whether it wrote anything, which only --skip-existing keeps it from.
  absl::StatusOr<bool> MapFile(const fs::path& file, const fs::path& stem, size_t position,
                               Window& window) const {
    std::vector<NamedFile> inputs = ParseNamedFiles(flags_.work.inputs);
    inputs.insert(inputs.begin(), {"", flags_.input_folder / file});
    const fs::path start = flags_.output_folder / stem;
    if (flags_.skip_existing && HasAllResults(inputs, start)) return false;
    absl::StatusOr<std::vector<MadeFile>> made;
    const absl::Status status =
        window.Run([&] { return (made = job_.compute(inputs, start, position)).status(); });
    if (!status.ok()) return status;
    std::vector<Draft> drafts;
    for (size_t i = 0; i < made->size(); ++i) {
      drafts.push_back({std::move((*made)[i]), OriginOf(job_.results[i], inputs)});
    }

    if (flags_.skip_existing) {
      std::erase_if(drafts, [](const Draft& draft) { return Exists(draft.path); });
    }
    for (const Draft& draft : drafts) {
      if (flags_.overwrite || draft.origin.MayReplace(draft.path, draft.bytes)) continue;
      return absl::AlreadyExistsError(absl::StrCat(
          draft.path, " exists, and is not known to be an unchanged result of this job; give ",
          "another folder, --skip-existing or --overwrite"));
    }
    std::error_code ignored;  // Writing says why.
    fs::create_directories(start.parent_path(), ignored);
    for (const Draft& draft : drafts) {
      const absl::Status written = draft.origin.Write(draft.path, draft.bytes);
      if (!written.ok()) return written;
    }
    return !drafts.empty();
  }

 private:
  struct Draft : MadeFile {
    Origin origin;
  };

  Origin OriginOf(const Result& result, const std::vector<NamedFile>& inputs) const {
    std::string which = result.step;
    for (const auto& [flag, value] : job_.flags) absl::StrAppend(&which, " --", flag, "=", value);
    return {job_.request, inputs, which};
  }

  // Where the extension is open, a file of another job may have one that this result will not.
  bool HasAllResults(const std::vector<NamedFile>& inputs, const std::string& start) const {
    return std::ranges::all_of(job_.results, [&](const Result& result) {
      const std::string name = start + result.suffix;
      if (result.extensions.size() == 1) return Exists(name + result.extensions[0]);
      const Origin origin = OriginOf(result, inputs);
      return std::ranges::any_of(result.extensions, [&](const std::string& extension) {
        return origin.Made(name + extension);
      });
    });
  }

  const MapFlags& flags_;
  const MapJob& job_;
};

void PrintSkipped(const Listing& listing) {
  std::map<std::string, int64_t> counts;
  for (const auto& [file, reason] : listing.skipped) {
    if (++counts[reason] > kMostNamedForOneReason) continue;
    absl::FPrintF(stderr, "%s: skipped: %s\n", Printable(file), reason);
  }
  for (const auto& [reason, count] : counts) {
    if (count <= kMostNamedForOneReason) continue;
    absl::FPrintF(stderr, "and %d more, which --json names: skipped: %s\n",
                  count - kMostNamedForOneReason, reason);
  }
}

void PrintReport(const Listing& listing, size_t done, double seconds, bool json) {
  std::vector<std::string> failed;
  for (const auto& [file, status] : listing.failures) {
    const std::string message(absl::StripPrefix(status.message(), file + ": "));
    failed.push_back(
        json ? absl::StrFormat(R"({"file": %s, "code": "%s", "message": %s})", JsonString(file),
                               absl::StatusCodeToString(status.code()), JsonString(message))
             : Printable(absl::StrCat(file, ": ", message, "\n")));
  }
  if (json) {
    const auto entry = [](std::string* text, const auto& skipped) {
      absl::StrAppendFormat(text, R"({"file": %s, "reason": %s})", JsonString(skipped.first),
                            JsonString(skipped.second));
    };
    absl::PrintF(R"({"done": %d, "skipped": %d, "seconds": %.3f, "failed": [%s], )"
                 "\"skipped_files\": [%s]}\n",
                 done, listing.skipped.size(), seconds, absl::StrJoin(failed, ", "),
                 absl::StrJoin(listing.skipped, ", ", entry));
  } else {
    PrintSkipped(listing);
    absl::FPrintF(stderr, "%s", absl::StrJoin(failed, ""));
    absl::PrintF("%d done, %d failed, %d skipped, in %.1f s\n", done, failed.size(),
                 listing.skipped.size(), seconds);
  }
}

absl::Status CheckFolders(const MapFlags& flags) {
  std::error_code error;
  if (!fs::is_directory(flags.input_folder, error)) {
    return absl::InvalidArgumentError(absl::StrCat(flags.input_folder, " is not a folder"));
  }
  if (fs::equivalent(flags.input_folder, flags.output_folder, error)) {
    return absl::InvalidArgumentError("the results would replace the inputs; give another folder");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MapFolder(
    const CommonFlags& common, const MapFlags& flags,
    const std::function<absl::StatusOr<MapJob>(const client::TensorClient&)>& make_job) {
  if (absl::Status status = CheckFolders(flags); !status.ok()) return status;
  Listing listing = ListInputs(flags);
  if (listing.files.empty()) {
    PrintSkipped(listing);
    return absl::InvalidArgumentError(
        absl::StrCat("found no image or .npy file that can be read in ", flags.input_folder));
  }
  const std::vector<fs::path> stems = StemsOf(listing.files);
  const auto client = Connect(common, std::max(1, flags.concurrency / kFilesPerConnection));
  if (!client.ok()) return client.status();
  const auto job = make_job(*client);
  if (!job.ok()) return job.status();
  const Mapper mapper(flags, *job);
  absl::Status refusal = CheckInputsAreSpared(flags, listing.files, stems, job->results);
  if (!refusal.ok()) return refusal;

  std::optional<ProgressBar> bar(std::in_place, stems.size(), flags.progress);
  Window window(flags.concurrency);
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t done = 0;
  size_t finished = 0;
  absl::Status fatal;
  const auto take_files = [&] {
    for (size_t i = next++; i < stems.size(); i = next++) {
      const absl::StatusOr<bool> wrote = mapper.MapFile(listing.files[i], stems[i], i, window);
      const fs::path file = flags.input_folder / listing.files[i];
      const std::lock_guard lock(mutex);
      if (StopsAll(wrote.status())) {
        fatal.Update(wrote.status());
      } else if (!wrote.ok()) {
        listing.failures[file] = wrote.status();
      } else if (*wrote) {
        ++done;
      } else {
        listing.skipped[file] = "its result exists";
      }
      if (!fatal.ok()) return;
      bar->Draw(++finished, listing.failures.size());
    }
  };
  std::vector<std::thread> threads(std::min<size_t>(flags.concurrency, stems.size()));
  for (std::thread& thread : threads) thread = std::thread(take_files);
  for (std::thread& thread : threads) thread.join();
  const double seconds = bar->seconds();
  bar.reset();

  if (fatal.ok() || done > 0 || !listing.failures.empty()) {
    PrintReport(listing, done, seconds, common.json);
  }
  if (!fatal.ok() || listing.failures.empty()) return fatal;
  return absl::UnknownError(absl::StrCat(listing.failures.size(), " of ",
                                         done + listing.failures.size(), " files failed"));
}

}  // namespace pixmill::cli
