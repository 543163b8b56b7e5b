// `pixmill bench`.
#include <malloc.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/load.h"

namespace pixmill::cli {
namespace {

std::atomic<bool> interrupted = false;

// The first signal ends the load early, with its report and without leaving shared memory behind.
void StopOnSignals() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void PrintReport(const LoadResult& result, bool json) {
  const auto succeeded = static_cast<int64_t>(result.latencies_ms.size());
  const int64_t requests = succeeded + result.errors();
  const double rate = succeeded / result.seconds;
  const double batch = static_cast<double>(result.batch_size_sum) / std::max<int64_t>(succeeded, 1);
  const double p50 = result.PercentileMs(50);
  const double p99 = result.PercentileMs(99);
  const std::string codes =
      absl::StrJoin(result.errors_by_code, ", ", [json](std::string* text, const auto& entry) {
        const std::string code = absl::StatusCodeToString(entry.first);
        absl::StrAppend(text, json ? "\"" + code + "\"" : code, ": ", entry.second);
      });
  if (json) {
    absl::PrintF(R"({"requests": %d, "errors": %d, "errors_by_code": {%s}, "retries": %d, )"
                 R"("seconds": %.6f, "rate": %.3f, "p50_ms": %.4f, "p99_ms": %.4f, )"
                 R"("mean_batch_size": %.3f})"
                 "\n",
                 requests, result.errors(), codes, result.retries, result.seconds, rate, p50, p99,
                 batch);
  } else {
    absl::PrintF(
        "requests         %d in %.2f s\nerrors           %d%s\nretries          %d\n"
        "rate             %.1f/s\np50              %.3f ms\np99              %.3f ms\n"
        "mean batch size  %.2f\n",
        requests, result.seconds, result.errors(), codes.empty() ? "" : " (" + codes + ")",
        result.retries, rate, p50, p99, batch);
  }
}

// One call for each file has the kernels compiled, and finds a request that can never succeed.
absl::StatusOr<std::vector<LoadJob>> TryFiles(const client::TensorClient& client,
                                              const BenchFlags& flags) {
  const auto work = LoadWork(flags.work, client);
  if (!work.ok()) return work.status();
  std::vector<LoadJob> jobs;
  for (const NamedFile& file : ParseNamedFiles(flags.files)) {
    std::vector<NamedFile> inputs = {file};
    for (const NamedFile& more : ParseNamedFiles(flags.work.inputs)) inputs.push_back(more);
    for (const NamedFile& held : ParseNamedFiles(flags.held)) inputs.push_back(held);
    v1::RunRequest request = work->request;
    const auto images = work->AddFiles(inputs, request);
    if (!images.ok()) return images.status();
    for (const NamedFile& held : ParseNamedFiles(flags.held)) {
      if (request.inputs().contains(held.name)) continue;
      return absl::InvalidArgumentError(absl::StrCat("--hold ", held.path, ": give NAME=FILE.npy"));
    }
    auto response = client.Run(request);
    const absl::Status trial = Explain(response.status(), request, *images);
    if (absl::IsInvalidArgument(trial) && !absl::StartsWith(trial.message(), file.path + ": ")) {
      return absl::InvalidArgumentError(absl::StrCat(file.path, ": ", trial.message()));
    }
    if (!trial.ok()) return trial;
    jobs.push_back({std::move(request), *std::move(response)});
  }
  return jobs;
}

}  // namespace

absl::Status Bench(const CommonFlags& common, const BenchFlags& flags) {
  if (flags.connections > flags.concurrency) {
    return absl::InvalidArgumentError("--connections is over --concurrency, so some would be idle");
  }
  // Otherwise glibc returns each large response's pages to the kernel, and faults them in again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_TOP_PAD, 64 << 20);

  std::vector<client::TensorClient> clients;
  for (int i = 0; i < flags.connections; ++i) {
    auto client = Connect(common);
    if (!client.ok()) return client.status();
    clients.push_back(*std::move(client));
  }
  auto jobs = TryFiles(clients[0], flags);
  if (!jobs.ok()) return jobs.status();
  LoadOptions options{.concurrency = flags.concurrency,
                      .stream = flags.stream,
                      .shared_inputs = flags.shared == "inputs" || flags.shared == "both",
                      .shared_outputs = flags.shared == "outputs" || flags.shared == "both",
                      .verify = flags.verify};
  for (const NamedFile& held : ParseNamedFiles(flags.held)) options.held.push_back(held.name);
  StopOnSignals();
  const auto load = LoadGenerator::Create(clients, *std::move(jobs), options);
  if (!load.ok()) return load.status();

  LoadLimit limit{
      .time = FromSeconds(flags.warmup_seconds), .rate = flags.rate, .stop = &interrupted};
  load->Run(limit);
  limit.time = flags.requests > 0 ? LoadLimit().time : FromSeconds(flags.seconds);
  if (flags.requests > 0) limit.requests = flags.requests;
  const LoadResult result = load->Run(limit);
  PrintReport(result, common.json);
  if (result.errors() == 0) return absl::OkStatus();
  return absl::UnknownError(
      absl::StrCat(result.errors(), " requests failed; one said: ", result.first_error.message()));
}

}  // namespace pixmill::cli
