#include "server/gateway/request_log.h"

#include <poll.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "server/gateway/logging.h"

namespace pixmill {
namespace {

constexpr size_t kLongestLoggedName = 128;
constexpr size_t kLongestLoggedCause = 2000;
// The other kinds of line are status codes, with OK for slow requests.
constexpr int kItemsFailed = -1;

// A request's thread must not wait for whoever reads the log.
bool LogHasRoom() {
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  return poll(&output, 1, 0) != 0;
}

double Milliseconds(Duration time) { return Seconds(time) * 1e3; }

// A compiler's message has many lines.
std::string CauseOf(const Status& status) {
  std::string cause(status.message().substr(0, kLongestLoggedCause));
  std::ranges::replace_if(cause, absl::ascii_iscntrl, ' ');
  return cause;
}

std::vector<LogField> FieldsOf(const RequestRecord& record, const std::string& id,
                               const Status& status, Duration duration) {
  std::vector<LogField> fields;
  if (id != record.ids.id) fields.push_back({"call_id", record.ids.id});
  if (!record.ids.trace_id.empty()) fields.push_back({"trace_id", record.ids.trace_id});
  fields.push_back({"status", absl::StatusCodeToString(status.code())});
  fields.push_back({"method", std::string(record.method)});
  if (record.pipeline && !record.pipeline->empty()) {
    fields.push_back({"pipeline", record.pipeline->substr(0, kLongestLoggedName)});
  }
  if (record.caller.ok() && !record.caller->token_name.empty()) {
    fields.push_back({"token", record.caller->token_name});
  }
  fields.push_back({"peer", record.peer.empty() ? "unix" : record.peer});
  if (record.items > 0) fields.push_back({"items", record.items});
  if (record.failed_items > 0) fields.push_back({"failed_items", record.failed_items});
  fields.push_back({"duration_ms", Milliseconds(duration)});
  if (record.usage == nullptr) return fields;
  for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
    const Duration time = record.usage->stage(static_cast<Stage>(stage));
    if (time == Duration::zero()) continue;
    fields.push_back({StrCat(kStageNames[stage], "_ms"), Milliseconds(time)});
  }
  if (const Duration time = record.usage->device_time(); time > Duration::zero()) {
    fields.push_back({"device_ms", Milliseconds(time)});
  }
  return fields;
}

}  // namespace

std::optional<int64_t> RequestLog::TakeLine(int kind, Time now) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = allowances_.try_emplace(kind);
  Allowance& allowance = entry->second;
  if (is_new || now - allowance.renewed >= std::chrono::seconds(1)) {
    allowance.renewed = now;
    allowance.lines_left = options_.lines_per_second;
  }
  if (allowance.lines_left == 0 || !LogHasRoom()) {
    ++allowance.skipped;
    return std::nullopt;
  }
  --allowance.lines_left;
  return std::exchange(allowance.skipped, 0);
}

void RequestLog::Write(const RequestRecord& record, const Status& status, Time now) {
  const Duration duration = now - record.arrived;
  const bool slow = options_.slow > Duration::zero() && duration >= options_.slow;
  auto level = spdlog::level::debug;
  if (!status.ok() || record.failed_items > 0 || slow) level = spdlog::level::warn;
  if (absl::IsInternal(status)) level = spdlog::level::err;
  if (!spdlog::should_log(level)) return;
  const std::optional<int64_t> skipped =
      spdlog::should_log(spdlog::level::debug)
          ? 0
          : TakeLine(status.ok() && record.failed_items > 0 ? kItemsFailed : status.raw_code(),
                     now);
  if (!skipped) return;

  const std::string id =
      record.message_id.empty() ? record.ids.id : record.message_id.substr(0, kLongestLoggedName);
  std::string outcome = fmt::format("took {:.3f} ms", Milliseconds(duration));
  if (!status.ok()) {
    outcome = StrCat("failed: ", CauseOf(status));
  } else if (record.failed_items > 0) {
    outcome = StrCat("has failed items: ", CauseOf(record.first_item_error));
  } else if (slow) {
    outcome += ", which is slow";
  }
  std::vector<LogField> fields = FieldsOf(record, id, status, duration);
  if (*skipped > 0) fields.push_back({"skipped", *skipped});
  LogRequest(level, id, outcome, fields);
}

}  // namespace pixmill
