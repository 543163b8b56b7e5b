// The pixmill command: flags and exit codes.
#include <cstdio>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "pixmill/client/tensor_client.h"

namespace pixmill::cli {
namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kWrongRequest = 2, kTryAgain = 3 };

ExitCode ExitCodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return kSuccess;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kUnimplemented:
      return kWrongRequest;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kDeadlineExceeded:
      return kTryAgain;
    default:
      return kFailure;
  }
}

void PrintError(const absl::Status& status) {
  // File names and the daemon's words must not steer the terminal.
  std::string message(status.message());
  for (char& c : message) {
    if (absl::ascii_iscntrl(c) && c != '\n') c = '?';
  }
  absl::FPrintF(stderr, "pixmill: %s\n", message);
  if (absl::IsUnavailable(status)) {
    absl::FPrintF(stderr, "Start pixmilld, or give another daemon's --address.\n");
  }
}

// CLI::Range would let NaN through.
CLI::Validator SecondsFrom(double least) {
  constexpr int kMost = 1'000'000;
  const auto check = [least](const std::string& text) {
    double seconds = 0;
    const bool valid = absl::SimpleAtod(text, &seconds) && seconds >= least && seconds <= kMost;
    return valid ? "" : absl::StrCat("expected seconds from ", least, " to ", kMost);
  };
  return {check, ""};
}

CLI::App* AddCommand(CLI::App& app, const char* name, const char* purpose, CommonFlags& flags) {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option("--address", flags.address, "The daemon: HOST:PORT or unix:PATH")
      ->envname("PIXMILL_ADDRESS")
      ->capture_default_str();
  command->add_option("--timeout", flags.timeout_seconds, "Seconds to wait for each answer")
      ->check(SecondsFrom(0.001))
      ->capture_default_str();
  command->add_flag("--json", flags.json, "Print the result as JSON");
  return command;
}

void AddStepsFlag(CLI::App& command, std::string& steps) {
  command.add_option("-s,--steps", steps, "A JSON array of steps, or a file that holds one")
      ->required();
}

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  AddStepsFlag(command, flags.steps);
  command.add_option("-i,--input", flags.inputs, "An image or .npy file; repeatable")
      ->type_name("[NAME=]FILE");
  command
      .add_option("-o,--output", flags.outputs,
                  "A .npy, .png, .jpg or .webp file for that step, or the last; repeatable")
      ->type_name("[STEP=]FILE")
      ->required();
  command.footer(R"(Example: pixmill run -s '[{"transpose": {}}]' -i photo.jpg -o turned.png)");
}

void AddBenchFlags(CLI::App& command, BenchFlags& flags) {
  AddStepsFlag(command, flags.steps);
  command.add_option("files", flags.files, "Image or .npy files, one per request, sent in turn")
      ->type_name("[NAME=]FILE")
      ->required();
  command.add_option("--concurrency", flags.concurrency, "Requests in flight, in all")
      ->check(CLI::Range(1, 65536))
      ->capture_default_str();
  command.add_option("--connections", flags.connections, "Connections that they are spread over")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  command.add_option("--warmup-seconds", flags.warmup_seconds, "Load before the measurement")
      ->check(SecondsFrom(0))
      ->capture_default_str();
  CLI::Option* seconds = command.add_option("--seconds", flags.seconds, "How long to measure")
                             ->check(SecondsFrom(0.001))
                             ->capture_default_str();
  command.add_option("--requests", flags.requests, "How many requests to measure instead")
      ->check(CLI::Range(1, 1'000'000'000))
      ->excludes(seconds);
}

int Main(int argc, char** argv) {
  CLI::App app("Runs image and tensor steps on a pixmill daemon.", "pixmill");
  app.set_version_flag("--version", "pixmill " PIXMILL_VERSION);
  app.footer(
      "Exit codes: 0 done, 1 failed, 2 wrong flags, files or steps, 3 no daemon or a busy one");
  app.require_subcommand(1);
  CommonFlags common{.address = client::kDefaultAddress};
  RunFlags run_flags;
  BenchFlags bench_flags;
  CLI::App* run = AddCommand(app, "run", "Run steps on files", common);
  AddRunFlags(*run, run_flags);
  CLI::App* info = AddCommand(app, "info", "Show the daemon's devices and limits", common);
  AddBenchFlags(*AddCommand(app, "bench", "Measure rate and latency", common), bench_flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongRequest;
  }

  absl::Status status = run->parsed()    ? Run(common, run_flags)
                        : info->parsed() ? Info(common)
                                         : Bench(common, bench_flags);
  if (std::fflush(stdout) != 0) status.Update(absl::UnknownError("cannot write standard output"));
  if (!status.ok()) PrintError(status);
  return ExitCodeOf(status);
}

}  // namespace
}  // namespace pixmill::cli

int main(int argc, char** argv) { return pixmill::cli::Main(argc, argv); }
