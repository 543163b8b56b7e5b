// `pixmill map`: a folder of files through a pipeline or steps.
#include <algorithm>
#include <array>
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
#include "client/cli/commands.h"
#include "client/cli/files.h"
#include "client/cli/map_results.h"
#include "client/cli/output.h"

namespace pixmill::cli {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr int kFilesPerConnection = 4;
constexpr std::array kInputExtensions = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".npy"};

struct Listing {
  std::vector<fs::path> files;  // Relative to the input folder, sorted.
  int64_t skipped = 0;
  std::map<std::string, absl::Status> failures;
};

// Links to folders are not followed, so that no loop is possible.
void List(const MapFlags& flags, const fs::path& relative, Listing& listing) {
  const fs::path folder = flags.input_folder / relative;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    std::error_code ignored;
    const fs::file_status kind = entry->status(ignored);
    if (fs::is_directory(kind) && !entry->is_symlink(ignored)) {
      if (!fs::equivalent(*entry, flags.output_folder, ignored)) {
        List(flags, relative / name, listing);
      }
    } else if (std::count(kInputExtensions.begin(), kInputExtensions.end(), ExtensionOf(name)) >
                   0 &&
               (fs::is_regular_file(kind) || !fs::exists(kind))) {
      listing.files.push_back(relative / name);
    } else {
      ++listing.skipped;
    }
  }
  if (error) listing.failures[folder] = absl::InvalidArgumentError(error.message());
}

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
  Mapper(const MapFlags& flags, client::TensorClient client, Work work, std::vector<Result> results)
      : flags_(flags),
        client_(std::move(client)),
        work_(std::move(work)),
        results_(std::move(results)) {}

  absl::Status MapFile(const fs::path& file, const fs::path& stem) const {
    std::vector<NamedFile> inputs = ParseNamedFiles(flags_.work.inputs);
    inputs.insert(inputs.begin(), {"", flags_.input_folder / file});
    v1::RunRequest request = work_.request;
    auto images = work_.AddFiles(inputs, request);
    if (!images.ok()) return images.status();
    const fs::path start = flags_.output_folder / stem;
    if (absl::Status status = AskForResults(start, request, *images); !status.ok()) return status;
    const auto response = client_.Run(request);
    if (!response.ok()) return Explain(response.status(), request, *images);
    if (response->outputs_size() != std::ssize(results_)) {
      return absl::DataLossError("the response does not have the outputs asked for");
    }

    std::error_code ignored;  // Writing says why.
    fs::create_directories(start.parent_path(), ignored);
    for (int i = 0; i < response->outputs_size(); ++i) {
      const v1::Tensor& output = response->outputs(i);
      const std::vector<std::string>& extensions = results_[i].extensions;
      const std::string path =
          absl::StrCat(start.string(), results_[i].suffix,
                       extensions.size() == 1 ? extensions[0] : ExtensionFor(output));
      if (absl::Status status = WriteTensor(client_, path, output); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

  // Finds, once, a fault in the outputs that every file would meet.
  absl::Status CheckResults() const {
    v1::RunRequest request = work_.request;
    ImagePaths images;
    return AskForResults(fs::path(flags_.output_folder) / "*", request, images);
  }

 private:
  absl::Status AskForResults(const std::string& start, v1::RunRequest& request,
                             ImagePaths& images) const {
    if (!request.pipeline().empty() || !request.outputs().empty()) {
      for (const std::string& name : flags_.outputs) request.add_outputs()->set_name(name);
      return absl::OkStatus();
    }
    std::vector<NamedFile> files;
    for (const Result& result : results_) {
      files.push_back({result.step, start + result.suffix + result.extensions[0]});
    }
    return AddOutputs(files, request, images);
  }

  const MapFlags& flags_;
  const client::TensorClient client_;
  const Work work_;
  const std::vector<Result> results_;
};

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
    absl::PrintF("{\"done\": %d, \"skipped\": %d, \"seconds\": %.3f, \"failed\": [%s]}\n", done,
                 listing.skipped, seconds, absl::StrJoin(failed, ", "));
  } else {
    absl::FPrintF(stderr, "%s", absl::StrJoin(failed, ""));
    absl::PrintF("%d done, %d failed, %d skipped, in %.1f s\n", done, failed.size(),
                 listing.skipped, seconds);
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

absl::Status Map(const CommonFlags& common, const MapFlags& flags) {
  if (absl::Status status = CheckFolders(flags); !status.ok()) return status;
  Listing listing;
  List(flags, "", listing);
  if (listing.files.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("found no image or .npy file that can be read in ", flags.input_folder));
  }
  std::sort(listing.files.begin(), listing.files.end());
  const std::vector<fs::path> stems = StemsOf(listing.files);
  const auto client = Connect(common, std::max(1, flags.concurrency / kFilesPerConnection));
  if (!client.ok()) return client.status();
  auto work = LoadWork(flags.work, *client);
  if (!work.ok()) return work.status();
  const auto results = ResultsOf(flags, *work);
  if (!results.ok()) return results.status();
  const Mapper mapper(flags, *client, *std::move(work), *results);
  absl::Status refusal = mapper.CheckResults();
  refusal.Update(CheckInputsAreSpared(flags, listing.files, stems, *results));
  if (!refusal.ok()) return refusal;

  std::optional<ProgressBar> bar(std::in_place, stems.size(), flags.progress);
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  size_t done = 0;
  size_t finished = 0;
  absl::Status fatal;
  const auto take_files = [&] {
    for (size_t i = next++; i < stems.size(); i = next++) {
      const absl::Status status = mapper.MapFile(listing.files[i], stems[i]);
      const std::lock_guard lock(mutex);
      if (StopsAll(status)) fatal.Update(status);
      if (!status.ok() && !StopsAll(status)) {
        listing.failures[flags.input_folder / listing.files[i]] = status;
      }
      done += status.ok() ? 1 : 0;
      if (!fatal.ok()) return;
      bar->Draw(++finished, listing.failures.size());
    }
  };
  std::vector<std::thread> threads(std::min<size_t>(flags.concurrency, stems.size()));
  for (std::thread& thread : threads) thread = std::thread(take_files);
  for (std::thread& thread : threads) thread.join();
  const double seconds = bar->seconds();
  bar.reset();

  if (done > 0 || !listing.failures.empty()) PrintReport(listing, done, seconds, common.json);
  if (!fatal.ok() || listing.failures.empty()) return fatal;
  return absl::UnknownError(absl::StrCat(listing.failures.size(), " of ",
                                         done + listing.failures.size(), " files failed"));
}

}  // namespace pixmill::cli
