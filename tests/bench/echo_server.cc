// Answers each Run with the request's own bytes, through the daemon's gRPC API and allocator.
// It prints its loopback address, and ends with its standard input.
#include <cstdio>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"
#include "pixmill/v1/service.grpc.pb.h"

namespace {

using pixmill::v1::Pixmill;

class Echo : public Pixmill::WithRawCallbackMethod_Run<Pixmill::Service> {
  grpc::ServerUnaryReactor* Run(grpc::CallbackServerContext* context,
                                const grpc::ByteBuffer* request,
                                grpc::ByteBuffer* response) override {
    // As the bytes of a field that RunResponse lacks, so that any client can parse the answer.
    constexpr uint8_t kUnknownFieldTag = 15 << 3 | 2;
    uint8_t head[16] = {kUnknownFieldTag};
    const uint8_t* end =
        google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(request->Length(), head + 1);
    std::vector<grpc::Slice> slices;
    request->Dump(&slices);
    slices.emplace(slices.begin(), head, static_cast<size_t>(end - head));
    *response = grpc::ByteBuffer(slices.data(), slices.size());
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

}  // namespace

int main() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // As in the daemon.
  Echo echo;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterService(&echo);
  const auto server = builder.BuildAndStart();
  if (server == nullptr) return 1;
  std::printf("127.0.0.1:%d\n", port);
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  server->Shutdown();
  return 0;
}
