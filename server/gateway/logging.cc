#include "server/gateway/logging.h"

#include <google/protobuf/stubs/common.h>
#include <google/protobuf/stubs/logging.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "absl/strings/escaping.h"

namespace pixmill {
namespace {

constexpr size_t kLongestId = 128;

// The request that this thread is logging about. spdlog formats on the calling thread.
thread_local const std::string* request_id = nullptr;

void AppendJson(std::string_view text, spdlog::memory_buf_t& out) {
  using google::protobuf::internal::IsStructurallyValidUTF8;
  const bool utf8 = IsStructurallyValidUTF8(text.data(), static_cast<int>(text.size()));
  out.push_back('"');
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f || (byte > 0x7f && !utf8)) {
      fmt::format_to(std::back_inserter(out), "\\u{:04x}", byte);
      continue;
    }
    if (byte == '"' || byte == '\\') out.push_back('\\');
    out.push_back(character);
  }
  out.push_back('"');
}

class JsonFields : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    out.append(std::string_view(R"("message":)"));
    AppendJson({message.payload.data(), message.payload.size()}, out);
    if (request_id == nullptr) return;
    out.append(std::string_view(R"(,"request_id":)"));
    AppendJson(std::string_view(*request_id).substr(0, kLongestId), out);
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonFields>();
  }
};

}  // namespace

void LogLibrary(const char* library, spdlog::level::level_enum level, const std::string& text) {
  if (spdlog::should_log(level)) spdlog::log(level, "{}: {}", library, absl::CHexEscape(text));
}

void StartLogging(const std::string& format, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("pixmilld"));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<JsonFields>('*').set_pattern(
      format == "json" ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%*})"
                       : "%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(level));

  // Short of fatal, it reports malformed messages, which their senders are told of.
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel severity, const char*, int, const std::string& text) {
        const bool fatal = severity == google::protobuf::LOGLEVEL_FATAL;
        LogLibrary("protobuf", fatal ? spdlog::level::err : spdlog::level::debug, text);
      });
}

void LogRequest(const std::string& id, const Status& status, Duration duration) {
  const auto level = absl::IsInternal(status) ? spdlog::level::err : spdlog::level::debug;
  if (!spdlog::should_log(level)) return;
  request_id = &id;
  if (status.ok()) {
    spdlog::log(level, "request {} took {:.3f} ms", Quote(id), Seconds(duration) * 1e3);
  } else {
    spdlog::log(level, "request {} failed: {}", Quote(id), std::string(status.message()));
  }
  request_id = nullptr;
}

}  // namespace pixmill
