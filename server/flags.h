#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "server/base/limits.h"

namespace pixmill {

struct Flags {
  std::vector<std::string> listen = {"127.0.0.1:50051"};
  std::string http_listen = "off";
  std::string metrics_listen = "127.0.0.1:9464";
  std::string device = "auto";
  int queues = 0;
  int max_batch_size = 256;
  int64_t batch_delay_us = 0;
  int64_t poll_us = 2000;
  std::string jpeg_decoder = "auto";
  std::string jpeg_encoder = "auto";
  Limits limits;
  int64_t hang_seconds = 120;
  int64_t drain_seconds = 0;
  int64_t grace_seconds = 30;
  int max_connection_seconds = 0;
  int stall_seconds = 60;
  bool allow_shared_memory = false;
  bool exit_on_stdin_close = false;
  bool allow_compression = false;
  std::string token_file;
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string pipelines;
  bool strict_pipelines = false;
  bool check = false;
  std::filesystem::path cache_dir;
  std::filesystem::path tuning_file;
  bool tune = false;
  std::string log_level = "info";
  std::string log_format = "text";
  int64_t log_slow_ms = 1000;
  int log_rate = 5;
};

// The flags, or the status to exit with once help or an error has been printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace pixmill
