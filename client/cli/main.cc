// The pixmill command: flags and exit codes.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "client/cli/commands.h"
#include "client/cli/operators.h"
#include "client/cli/output.h"
#include "client/cli/pictures.h"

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
    case absl::StatusCode::kPermissionDenied:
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
  absl::FPrintF(stderr, "pixmill: %s\n", Printable(std::string(status.message())));
  if (absl::IsUnavailable(status)) {
    absl::FPrintF(
        stderr, "Start pixmilld, or give another daemon's --address. One with TLS needs --tls.\n");
  } else if (absl::IsUnauthenticated(status)) {
    absl::FPrintF(stderr, "Give the daemon's token in PIXMILL_TOKEN or --token-file.\n");
  }
}

// CLI::Range would let NaN through.
CLI::Validator From(double least, const std::string& unit = "seconds") {
  static constexpr int kMost = 1'000'000;
  const auto check = [least, unit](const std::string& text) {
    double number = 0;
    const bool valid = absl::SimpleAtod(text, &number) && number >= least && number <= kMost;
    return valid ? "" : absl::StrCat("expected ", unit, " from ", least, " to ", kMost);
  };
  return {check, ""};
}

void AddCommonFlags(CLI::App& command, CommonFlags& flags) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->group("Connection");
  };
  add("--address", flags.address, "HOST:PORT or unix:PATH; commas between replicas")
      ->envname("PIXMILL_ADDRESS")
      ->capture_default_str();
  add("--timeout", flags.timeout_seconds, "Seconds to wait for each answer")
      ->check(From(0.001))
      ->capture_default_str();
  add("--retry-seconds", flags.retry_seconds, "How long to retry on a full or failing daemon")
      ->check(From(0))
      ->capture_default_str();
  add("--token", flags.token, "The bearer token; other users can see a flag's value")
      ->envname("PIXMILL_TOKEN");
  add("--token-file", flags.token_file, "A file whose first token is used instead");
  command.add_flag("--tls", flags.tls, "Use TLS; each flag below does too")
      ->group("Connection")
      ->envname("PIXMILL_TLS");
  client::TlsOptions& tls = flags.tls_files;
  add("--tls-ca", tls.ca_file, "Who signed the daemon's certificate")->envname("PIXMILL_TLS_CA");
  add("--tls-client-cert", tls.cert_file, "For mutual TLS")->envname("PIXMILL_TLS_CLIENT_CERT");
  add("--tls-client-key", tls.key_file, "Its key")->envname("PIXMILL_TLS_CLIENT_KEY");
  add("--tls-server-name", tls.server_name, "The name on the daemon's certificate")
      ->envname("PIXMILL_TLS_SERVER_NAME");
  command.add_flag("--json", flags.json, "Print the result as JSON");
}

void AddWorkFlags(CLI::App& command, WorkFlags& flags, const char* input_help) {
  CLI::Option* steps = command.add_option("-s,--steps", flags.steps,
                                          "A JSON array of steps, or a file that holds one");
  command.add_option("-p,--pipeline", flags.pipeline, "One of the daemon's pipelines instead")
      ->excludes(steps);
  command.add_option("--priority", flags.priority, "normal by default")
      ->check(CLI::IsMember({"low", "normal", "high"}, CLI::ignore_case));
  command.add_option("--seed", flags.seed, "For steps that draw at random; 0 by default")
      ->type_name("INT");
  command.add_option("-i,--input", flags.inputs, input_help)->type_name("[NAME=]FILE");
}

// So that such a flag takes one value, and leaves the next to a positional argument.
void OneValueEach(CLI::Option* option) { option->allow_extra_args(false); }

void AddFlags(CLI::App& command, const std::vector<OperatorFlag>& flags, FlagValues& values) {
  for (const OperatorFlag& flag : flags) {
    const auto keep = [&values, name = flag.name](const std::string& value) {
      values[name] = value;
    };
    if (flag.value.empty()) {
      command.add_flag_callback(
          "--" + flag.name, [keep] { keep(""); }, flag.help);
    } else {
      command.add_option_function<std::string>("--" + flag.name, keep, flag.help)
          ->type_name(flag.value);
    }
  }
}

void AddFormatFlag(CLI::App& command, std::string& format, const char* help) {
  command.add_option("--format", format, help)
      ->check(CLI::IsMember({"npy", "png", "jpg", "jpeg", "webp", "avif"}));
}

void AddFolderFlags(CLI::App& command, MapFlags& flags) {
  CLI::Option* overwrite = command.add_flag("--overwrite", flags.overwrite,
                                            "Also replace files that this job did not write");
  CLI::Option* skip = command
                          .add_flag("--skip-existing", flags.skip_existing,
                                    "Write only the results that are missing")
                          ->excludes(overwrite);
  CLI::Option* concurrency =
      command.add_option("--concurrency", flags.concurrency, "The most files in flight")
          ->check(CLI::Range(1, 256))
          ->capture_default_str();
  flags.progress = isatty(STDERR_FILENO) != 0;
  CLI::Option* progress = command.add_flag("--progress,!--no-progress", flags.progress,
                                           "Show a bar; on a terminal by default");
  for (CLI::Option* option : {overwrite, skip, concurrency, progress}) option->group("Folders");
}

void AddRunFlags(CLI::App& command, RunFlags& flags) {
  AddWorkFlags(command, flags.work, "An image or .npy file, or -; repeatable");
  command
      .add_option("-o,--output", flags.outputs,
                  "A .npy or image file, or -, for that step or the last; repeatable")
      ->type_name("[STEP=]FILE")
      ->required();
  AddFormatFlag(command, flags.format,
                "For the output -; by default npy, or what the steps encode");
  AddFlags(command, PictureFlags(), flags.pictures);
  command.footer(R"(Example: pixmill run -s '[{"transpose": {}}]' -i photo.jpg -o turned.png)");
}

void AddMapFlags(CLI::App& command, MapFlags& flags) {
  command
      .add_option("in", flags.input_folder, "A folder of image or .npy files, and folders of them")
      ->required();
  command.add_option("out", flags.output_folder, "The folder for the results")->required();
  AddWorkFlags(command, flags.work, "One more input for each file; repeatable");
  OneValueEach(command.get_option("--input"));
  OneValueEach(
      command
          .add_option("-o,--output", flags.outputs, "The step whose result to write; repeatable")
          ->type_name("STEP"));
  AddFormatFlag(command, flags.format, "By default npy, or what the steps encode");
  AddFlags(command, PictureFlags(), flags.pictures);
  AddFolderFlags(command, flags);
  command.footer("Example: pixmill map photos tensors --pipeline imagenet");
}

void AddBenchFlags(CLI::App& command, BenchFlags& flags) {
  AddWorkFlags(command, flags.work, "One more input for each request; repeatable");
  OneValueEach(command.get_option("--input"));
  command.add_option("files", flags.files, "Image or .npy files, one per request, sent in turn")
      ->type_name("[NAME=]FILE")
      ->required();
  OneValueEach(
      command.add_option("--hold", flags.held, "One more input, uploaded once; repeatable")
          ->type_name("NAME=FILE"));
  command.add_option("--concurrency", flags.concurrency, "Requests in flight, in all")
      ->check(CLI::Range(1, 65536))
      ->capture_default_str();
  command.add_option("--connections", flags.connections, "Connections that they are spread over")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  command.add_flag("--stream", flags.stream, "Use one RunStream on each connection");
  command.add_option("--shared", flags.shared, "What goes through shared memory")
      ->check(CLI::IsMember({"inputs", "outputs", "both"}));
  command.add_flag("--verify", flags.verify, "Count an answer unlike the file's first as an error");
  command.add_option("--rate", flags.rate, "Start at most this many requests a second")
      ->check(From(0.001, "a rate"));
  command.add_option("--warmup-seconds", flags.warmup_seconds, "Load before the measurement")
      ->check(From(0))
      ->capture_default_str();
  CLI::Option* seconds = command.add_option("--seconds", flags.seconds, "How long to measure")
                             ->check(From(0.001))
                             ->capture_default_str();
  command.add_option("--requests", flags.requests, "How many requests to measure instead")
      ->check(CLI::Range(1, 1'000'000'000))
      ->excludes(seconds);
}

struct OperatorArguments {
  FlagValues values;
  std::vector<std::string> files;
  MapFlags folder;
};

void AddOperatorFlags(CLI::App& command, const OperatorCommand& op, OperatorArguments& arguments) {
  command.group("Operators");
  command
      .add_option("files", arguments.files, "Image or .npy files, or -; IN and OUT may be folders")
      ->type_name(op.files);
  AddFlags(command, op.flags, arguments.values);
  if (std::ranges::count(op.flags, "format", &OperatorFlag::name) == 0) {
    AddFormatFlag(command, arguments.folder.format, "For a folder or -; the input's by default");
  }
  AddFolderFlags(command, arguments.folder);
  command.footer(absl::StrCat(op.details, op.details.empty() ? "" : "\n\n", "Example: pixmill ",
                              op.name, " ", op.example));
}

// CLI11 would only say that a subcommand is required, whatever stood in its place.
absl::Status CheckSubcommand(const CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (word.starts_with('-') || std::count(names.begin(), names.end(), Dashed(word)) > 0) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(word.empty() ? "give a subcommand" : "\"" + word + "\" is not a subcommand",
                   "; the choices are ", absl::StrJoin(names, ", ")));
}

int Main(int argc, char** argv) {
  CLI::App app("Runs image and tensor steps on a pixmill daemon.", "pixmill");
  app.set_version_flag("--version", "pixmill " PIXMILL_VERSION);
  app.footer(
      "Exit codes: 0 done, 1 failed, 2 wrong flags, files or steps, 3 no daemon or a busy one");
  app.require_subcommand(1);
  RunFlags run_flags;
  MapFlags map_flags;
  BenchFlags bench_flags;
  std::vector<std::string> probed;
  OperatorArguments arguments;
  // Each has its own flags: CLI11 reads the environment for the subcommands not chosen too, which
  // would overwrite what the chosen one was given.
  struct Subcommand {
    std::function<absl::Status(const CommonFlags&)> action;
    CommonFlags common;
  };
  std::map<CLI::App*, Subcommand> subcommands;
  const auto add = [&](const std::string& name, const std::string& purpose,
                       auto action) -> CLI::App& {
    return *subcommands.emplace(app.add_subcommand(name, purpose), Subcommand{action}).first->first;
  };
  const auto run = [&](const CommonFlags& common) { return Run(common, run_flags); };
  const auto map = [&](const CommonFlags& common) { return Map(common, map_flags); };
  const auto bench = [&](const CommonFlags& common) { return Bench(common, bench_flags); };
  AddRunFlags(add("run", "Run steps or a pipeline on files", run), run_flags);
  AddMapFlags(add("map", "Run them on a whole folder", map), map_flags);
  const auto probe = [&](const CommonFlags& common) { return Probe(common, probed); };
  add("probe", "Show image files' format and size, without decoding them", probe)
      .add_option("files", probed, "Image files, or -")
      ->required();
  add("info", "Show the daemon's devices, limits and pipelines", Info);
  AddBenchFlags(add("bench", "Measure rate and latency", bench), bench_flags);
  for (const OperatorCommand& op : OperatorCommands()) {
    const auto action = [&arguments, op](const CommonFlags& common) {
      return RunOperator(common, op, arguments.values, arguments.files, arguments.folder);
    };
    AddOperatorFlags(add(op.name, op.purpose, action), op, arguments);
  }
  for (auto& [command, subcommand] : subcommands) AddCommonFlags(*command, subcommand.common);
  std::string word = argc > 1 ? argv[1] : "";
  if (const absl::Status status = CheckSubcommand(app, word); !status.ok()) {
    PrintError(status);
    return kWrongRequest;
  }
  if (!word.starts_with('-')) {
    word = Dashed(word);  // Steps spell it convert_color.
    argv[1] = word.data();
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongRequest;
  }

  const Subcommand& chosen = subcommands.at(app.get_subcommands().front());
  absl::Status status = chosen.action(chosen.common);
  if (std::fflush(stdout) != 0) status.Update(absl::UnknownError("cannot write standard output"));
  if (!status.ok()) PrintError(status);
  return ExitCodeOf(status);
}

}  // namespace
}  // namespace pixmill::cli

int main(int argc, char** argv) {
  // Debian's Abseil has it on, which slows each of gRPC's mutexes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return pixmill::cli::Main(argc, argv);
}
