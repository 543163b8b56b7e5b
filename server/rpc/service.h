#pragma once

#include "pixmill/v1/service.grpc.pb.h"
#include "server/rpc/gateway.h"

namespace pixmill {

// pixmill.v1.Pixmill. Run and RunStream hold no thread while they wait; other calls have one each.
class Service final : public v1::Pixmill::WithRawCallbackMethod_Run<
                          v1::Pixmill::WithRawCallbackMethod_RunStream<v1::Pixmill::Service>> {
 public:
  explicit Service(Gateway& gateway) : gateway_(gateway), engine_(gateway.engine()) {}

  grpc::ServerUnaryReactor* Run(grpc::CallbackServerContext* context,
                                const grpc::ByteBuffer* request,
                                grpc::ByteBuffer* response) override;
  grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>* RunStream(
      grpc::CallbackServerContext* context) override;
  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* response) override;
  grpc::Status Download(grpc::ServerContext* context, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override;
  grpc::Status Release(grpc::ServerContext* context, const v1::ReleaseRequest* request,
                       v1::ReleaseResponse* response) override;
  grpc::Status RegisterRegion(grpc::ServerContext* context,
                              const v1::RegisterRegionRequest* request,
                              v1::RegisterRegionResponse* response) override;
  grpc::Status UnregisterRegion(grpc::ServerContext* context,
                                const v1::UnregisterRegionRequest* request,
                                v1::UnregisterRegionResponse* response) override;
  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* request,
                        v1::DescribeResponse* response) override;

 private:
  using Done = std::function<void(const std::string& id, StatusOr<grpc::ByteBuffer>)>;

  // Empties `message`. Gives the bytes that the request holds.
  int64_t Start(grpc::ByteBuffer& message, const StatusOr<Caller>& caller, const Patience& patience,
                const Done& done);
  // Does the work of a call that has a thread, if its caller is let in.
  grpc::Status Serve(grpc::ServerContext& context,
                     const std::function<Status(const Caller&)>& work);

  Gateway& gateway_;
  Engine& engine_;
};

}  // namespace pixmill
