#include "server/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace pixmill {
namespace {

constexpr int kUsageError = 2;

std::string DefaultCacheDir() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  if (const std::string cache = variable("XDG_CACHE_HOME"); !cache.empty()) {
    return cache + "/pixmill";
  }
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/pixmill";
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  std::string cache_dir = DefaultCacheDir();
  std::string tuning_file;
  CLI::App app("pixmilld: runs image and tensor requests on OpenCL devices.");
  app.set_version_flag("--version", PIXMILL_VERSION);
  const auto add = [&](const std::string& name, auto& value, const char* help) {
    return app.add_option("--" + name, value, help)
        ->envname("PIXMILL_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"-", "_"}})))
        ->capture_default_str();
  };
  const auto add_size = [&](const char* name, int64_t& value, int64_t least, int64_t most,
                            const char* help) {
    add(name, value, help)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->check(CLI::Range(least, most).description(""))
        ->type_name("BYTES");
  };
  // Keeps sums of sizes far from overflow.
  constexpr int64_t kLargest = int64_t{1} << 46;
  // A gRPC message cannot pass 2 GiB, and a response holds more than its tensors.
  constexpr int64_t kLargestMessage = INT32_MAX - (16 << 20);
  Limits& limits = flags.limits;

  add("listen", flags.listen, "HOST:PORT or unix:PATH for gRPC; repeatable")->delimiter(',');
  add("http-listen", flags.http_listen, "HOST:PORT or unix:PATH for pipelines over HTTP; or off");
  add("metrics-listen", flags.metrics_listen,
      "HOST:PORT for /metrics, /healthz and /readyz; or off");
  add("device", flags.device, "auto, gpu, cpu, uuid:HEX or INDEX,...");
  add("queues", flags.queues, "Command queues per device; 0 means 4 on a GPU, 2 on a CPU")
      ->check(CLI::Range(0, 64));
  add("max-batch-size", flags.max_batch_size, "Requests in one batch")
      ->check(CLI::Range(1, 1 << 16));
  add("batch-delay-us", flags.batch_delay_us, "Hold an unfilled batch open this long")
      ->check(CLI::Range(0, 60'000'000));
  add("poll-us", flags.poll_us,
      "After a batch on a GPU, watch this long for the next before sleeping")
      ->check(CLI::Range(0, 1'000'000));
  add("jpeg-decoder", flags.jpeg_decoder, "Who decodes baseline JPEG; auto takes the faster")
      ->check(CLI::IsMember({"auto", "host", "device"}));
  add("jpeg-encoder", flags.jpeg_encoder, "Who encodes baseline JPEG; auto takes the faster")
      ->check(CLI::IsMember({"auto", "host", "device"}));
  add_size("max-request-bytes", limits.max_request_bytes, 1, kLargestMessage,
           "One gRPC message or HTTP body");
  add_size("max-response-bytes", limits.max_response_bytes, 1, kLargestMessage,
           "A request's inline outputs");
  add_size("max-tensor-bytes", limits.max_tensor_bytes, 1, kLargest, "Any one tensor");
  add("max-image-pixels", limits.max_image_pixels, "An image file's width times its height")
      ->check(CLI::Range(int64_t{1}, kLargest));
  add("max-steps", limits.max_steps, "Steps in a request")->check(CLI::Range(1, 1 << 16));
  add_size("max-device-bytes", limits.max_device_bytes, 0, kLargest,
           "Memory used per device; 0 means 80% of a GPU's, or half of the host's");
  add_size("max-held-bytes", limits.max_held_bytes, 0, kLargest,
           "Held tensors per device; 0 means 75% of max-device-bytes");
  add("max-work", limits.max_work, "Multiply-adds and the like in a request; 0 means by device")
      ->check(CLI::NonNegativeNumber.description(""));
  add_size("max-queued-bytes", limits.max_queued_bytes, 0, kLargest,
           "Host memory of accepted requests; 0 means a quarter of the host's");
  add("max-handles", limits.max_handles, "Held tensors")->check(CLI::Range(1, 1 << 26));
  add("max-regions", limits.max_regions, "Shared memory regions")->check(CLI::Range(1, 4096));
  add_size("max-region-bytes", limits.max_region_bytes, 0, kLargest,
           "All regions together; 0 means a quarter of the host's memory");
  add("max-connections", limits.max_connections,
      "Open gRPC connections; HTTP may have as many again")
      ->check(CLI::Range(1, 1 << 19));
  add("max-streams", limits.max_streams, "Calls in flight on one connection")
      ->check(CLI::Range(1, 1 << 20));
  constexpr int kYear = 365 * 24 * 3600;
  add("idle-seconds", limits.idle_seconds, "A handle or region unused for this long ends")
      ->check(CLI::Range(1, 50 * kYear));
  add("hang-seconds", flags.hang_seconds,
      "A device that takes this long over a batch, copy or allocation is rebuilt")
      ->check(CLI::Range(1, kYear));
  add("stall-seconds", flags.stall_seconds, "A client silent this long in mid-transfer is cut off")
      ->check(CLI::Range(1, 1'000'000));
  add("drain-seconds", flags.drain_seconds, "After SIGTERM, go on serving this long, not ready")
      ->check(CLI::Range(0, kYear));
  add("grace-seconds", flags.grace_seconds, "Then give accepted requests this long to finish")
      ->check(CLI::Range(0, kYear));
  app.add_flag("--exit-on-stdin-close", flags.exit_on_stdin_close,
               "Exit within two seconds once standard input ends, as when a parent dies")
      ->envname("PIXMILL_EXIT_ON_STDIN_CLOSE");
  app.add_flag("--allow-shared-memory", flags.allow_shared_memory,
               "Let clients on a Unix socket or loopback use shared memory")
      ->envname("PIXMILL_ALLOW_SHARED_MEMORY");
  app.add_flag("--allow-compression", flags.allow_compression,
               "Take gzip and deflate messages, whose inflated size nothing bounds")
      ->envname("PIXMILL_ALLOW_COMPRESSION");
  add("max-connection-seconds", flags.max_connection_seconds,
      "Ask clients to connect again after this long, and so find new replicas; 0 means never")
      ->check(CLI::Range(0, 1'000'000));
  add("pipelines", flags.pipelines, "A folder of NAME.json pipelines; SIGHUP reads it again");
  app.add_flag("--strict-pipelines", flags.strict_pipelines,
               "Do not start if that folder has a broken pipeline, or none")
      ->envname("PIXMILL_STRICT_PIPELINES");
  app.add_flag("--check", flags.check,
               "Load the pipelines, tokens and certificates, and exit: with 1 if any is broken")
      ->envname("PIXMILL_CHECK");
  add("token-file", flags.token_file,
      "Bearer tokens, one a line as TOKEN or TOKEN name=NAME; calls then need one");
  add("tls-cert", flags.tls_cert, "PEM certificate chain, for TLS on TCP addresses");
  add("tls-key", flags.tls_key, "Its PEM key");
  add("tls-client-ca", flags.tls_client_ca, "PEM authorities; clients then need a certificate");
  add("cache-dir", cache_dir, "For compiled kernels and tuning.txt; empty means none");
  add("tuning-file", tuning_file, "Tuning values to use, and for --tune to write");
  app.add_flag("--tune", flags.tune, "Measure the kernel variants, save the best, and exit")
      ->envname("PIXMILL_TUNE");
  add("log-level", flags.log_level,
      "debug logs every run, batch call, Triton inference and HTTP request")
      ->check(CLI::IsMember({"debug", "info", "warn", "error"}));
  add("log-format", flags.log_format, "json writes an object on each line")
      ->check(CLI::IsMember({"text", "json"}));
  add("log-slow-ms", flags.log_slow_ms, "Log requests that take this long; 0 means none")
      ->check(CLI::Range(0, 1'000'000'000));
  add("log-rate", flags.log_rate,
      "Lines a second about slow requests, and about those that fail with each status")
      ->check(CLI::Range(0, 1'000'000));

  try {
    app.parse(argc, argv);
    if (flags.check && flags.pipelines.empty()) throw CLI::RequiresError("--check", "--pipelines");
    if (flags.check && flags.tune) throw CLI::ExcludesError("--check", "--tune");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  flags.cache_dir = cache_dir;
  flags.tuning_file = tuning_file;
  if (tuning_file.empty() && !cache_dir.empty()) flags.tuning_file = flags.cache_dir / "tuning.txt";
  return flags;
}

}  // namespace pixmill
