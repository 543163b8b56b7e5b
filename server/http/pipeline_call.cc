#include "server/http/pipeline_call.h"

#include <algorithm>

#include "common/npy.h"
#include "server/http/form.h"
#include "server/plan/wire_tensor.h"

namespace pixmill::http {
namespace {

// Of a file that Encode has written.
const char* MediaTypeOf(const HostBytes& file) {
  struct Mark {
    size_t offset;
    std::string_view text;
    const char* type;
  };
  constexpr Mark kMarks[] = {{0, "\xff\xd8", "image/jpeg"},
                             {0, "\x89PNG", "image/png"},
                             {8, "WEBP", "image/webp"},
                             {4, "ftypavif", "image/avif"}};
  const std::string_view bytes(reinterpret_cast<const char*>(file.data()), file.size());
  for (const auto& [offset, text, type] : kMarks) {
    if (bytes.substr(std::min(offset, bytes.size())).starts_with(text)) return type;
  }
  return "application/octet-stream";
}

Response FirstOutput(const Reply& reply, bool is_file) {
  const HostBytes& data = reply.data[0];
  if (is_file) return {.type = MediaTypeOf(data), .data = data};
  return {.type = "application/x-npy", .text = NpyHeader(reply.message.outputs(0)), .data = data};
}

// For an error that the gateway has counted and logged.
Response CountedError(const Status& error) {
  Response response = ErrorResponse(error);
  response.logged = true;
  return response;
}

class PipelineCall final : public Upload {
 public:
  PipelineCall(Gateway& gateway, RequestRecord record)
      : gateway_(gateway), record_(std::move(record)) {}

  Status Begin(const PipelineSet& pipelines, const std::string& name, const Head& head) {
    record_.pipeline = name;
    ASSIGN_OR_RETURN(caller_, record_.caller);
    ASSIGN_OR_RETURN(pipeline_, pipelines.Find(name));
    const auto& inputs = pipeline_->info().inputs();
    if (inputs.size() != 1 || !inputs[0].image_file()) {
      return BadRequest("pipeline ", Quote(name), " takes ",
                        inputs.size() == 1 ? "the tensor " : "",
                        inputs.empty() ? "no input" : ListNames(inputs),
                        ", but HTTP gives just one image file; call it through gRPC");
    }
    ticket_ = gateway_.engine().IssueTicket(caller_);
    // Only to learn whether there is room.
    RETURN_IF_ERROR(Reserve(head.body_bytes.value_or(1)));
    return Reserve(0);
  }

  Status Reserve(int64_t bytes) override {
    const int64_t limit = gateway_.engine().limits().max_request_bytes;
    if (bytes <= limit) return ticket_->Resize(bytes);
    gateway_.engine().metrics().OversizedRequest(Metrics::Protocol::kHttp);
    return OverLimit("the body is over max-request-bytes (", limit, ")");
  }

  int64_t most_bytes() const override {
    const Limits& limits = gateway_.engine().limits();
    return std::min(limits.max_request_bytes, limits.max_queued_bytes);
  }

  void Run(std::string body, std::function<bool()> cancelled, Respond respond) override {
    // As for gRPC, a request's time begins once all of it is here.
    record_.arrived = Clock::now();
    Metrics& metrics = gateway_.engine().metrics();
    metrics.BytesMoved(Metrics::Direction::kReceived, std::ssize(body));
    StatusOr<Request> request = MakeRequest(body);
    if (!request.ok()) return respond(Refuse(request.status()));
    request->stop_condition = record_.stop_condition = {.cancelled = std::move(cancelled)};
    ticket_.reset();  // The engine counts the file from here on.
    const bool is_file = pipeline_->info().outputs(0).image_file();
    gateway_.Run(*std::move(request), std::move(record_),
                 [&metrics, is_file, respond = std::move(respond)](StatusOr<Reply> reply) {
                   if (!reply.ok()) return respond(CountedError(reply.status()));
                   Response response = FirstOutput(*reply, is_file);
                   *reply = {};  // So that its room is free as soon as the answer is sent.
                   metrics.BytesMoved(Metrics::Direction::kSent,
                                      std::ssize(response.text) + response.data.size());
                   respond(std::move(response));
                 });
  }

  Response Refuse(const Status& status) override {
    ticket_.reset();
    record_.arrived = Clock::now();  // The time so far was the client's.
    gateway_.Ended(record_, status);
    return CountedError(status);
  }

 private:
  // It refers to `body` until the engine has copied the file, within Gateway::Run().
  StatusOr<Request> MakeRequest(std::string_view body) const {
    RETURN_IF_ERROR(gateway_.Recheck(caller_));
    ASSIGN_OR_RETURN(const std::string_view file, FileIn(body));
    const v1::PipelineInfo& info = pipeline_->info();
    const std::string& input = info.inputs(0).name();
    Request request{.unread_bytes = std::ssize(file), .caller = caller_};
    Describe({DataType::kUint8, {std::ssize(file)}}, (*request.message.mutable_inputs())[input]);
    request.message.add_outputs()->set_name(info.outputs(0).name());
    request.read_data = [file, input](const HostAllocator& allocate, InputData& data) -> Status {
      ASSIGN_OR_RETURN(data[input], allocate(std::ssize(file)));
      std::memcpy(data[input].data(), file.data(), file.size());
      return OkStatus();
    };
    RETURN_IF_ERROR(pipeline_->Expand(request));
    return request;
  }

  Gateway& gateway_;
  RequestRecord record_;
  Caller caller_;
  // The version that was checked, whatever is reloaded while the body comes.
  std::shared_ptr<const Pipeline> pipeline_;
  std::shared_ptr<Admission::Ticket> ticket_;
};

}  // namespace

Routed BeginPipelineCall(Gateway& gateway, const PipelineSet& pipelines, const std::string& name,
                         const Head& head, RequestRecord record) {
  auto call = std::make_unique<PipelineCall>(gateway, std::move(record));
  const Status status = call->Begin(pipelines, name, head);
  if (!status.ok()) return call->Refuse(status);
  return call;
}

}  // namespace pixmill::http
