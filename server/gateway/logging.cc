#include "server/gateway/logging.h"

#include <google/protobuf/stubs/common.h>
#include <google/protobuf/stubs/logging.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "absl/strings/escaping.h"

namespace pixmill {
namespace {

struct LoggedRequest {
  const std::string& id;
  const std::vector<LogField>& fields;
};

// The request that this thread is logging about. spdlog formats on the calling thread.
thread_local const LoggedRequest* logged_request = nullptr;

// Not for text.
std::string NumberOf(const LogField& field) {
  const auto* whole = std::get_if<int64_t>(&field.value);
  return whole != nullptr ? fmt::format("{}", *whole)
                          : fmt::format("{:.3f}", std::get<double>(field.value));
}

std::string QuotedInFull(const std::string& text) { return '"' + absl::CHexEscape(text) + '"'; }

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
    if (logged_request == nullptr) return;
    out.append(std::string_view(R"(,"request_id":)"));
    AppendJson(logged_request->id, out);
    for (const LogField& field : logged_request->fields) {
      fmt::format_to(std::back_inserter(out), R"(,"{}":)", field.name);
      if (const auto* text = std::get_if<std::string>(&field.value)) {
        AppendJson(*text, out);
      } else {
        out.append(NumberOf(field));
      }
    }
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JsonFields>();
  }
};

class TextFields : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& /*message*/, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    if (logged_request == nullptr) return;
    out.append(std::string_view(" |"));
    for (const LogField& field : logged_request->fields) {
      const auto* text = std::get_if<std::string>(&field.value);
      fmt::format_to(std::back_inserter(out), " {}={}", field.name,
                     text != nullptr ? QuotedInFull(*text) : NumberOf(field));
    }
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<TextFields>();
  }
};

}  // namespace

void LogLibrary(const char* library, spdlog::level::level_enum level, const std::string& text) {
  if (spdlog::should_log(level)) spdlog::log(level, "{}: {}", library, absl::CHexEscape(text));
}

void StartLogging(const std::string& format, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("pixmilld"));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<JsonFields>('*').add_flag<TextFields>('~').set_pattern(
      format == "json" ? R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%*})"
                       : "%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v%~");
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(level));

  // Short of fatal, it reports malformed messages, which their senders are told of.
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel severity, const char*, int, const std::string& text) {
        const bool fatal = severity == google::protobuf::LOGLEVEL_FATAL;
        LogLibrary("protobuf", fatal ? spdlog::level::err : spdlog::level::debug, text);
      });
}

void LogRequest(spdlog::level::level_enum level, const std::string& id, const std::string& outcome,
                const std::vector<LogField>& fields) {
  const LoggedRequest request{id, fields};
  logged_request = &request;
  spdlog::log(level, "request {} {}", QuotedInFull(id), outcome);
  logged_request = nullptr;
}

}  // namespace pixmill
