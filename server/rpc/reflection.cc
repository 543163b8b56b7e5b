#include "server/rpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include "grpc/reflection/v1/reflection.pb.h"
#include "grpc/reflection/v1alpha/reflection.pb.h"
#include "server/rpc/raw_service.h"

namespace pixmill {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
// The two versions' messages are the same on the wire.
using Answers = grpc::reflection::v1::ServerReflectionResponse;
using Question = grpc::reflection::v1::ServerReflectionRequest;

// Taken from the descriptor, which is thereby linked in to be described.
template <typename Message>
std::string ServiceBeside() {
  return Message::descriptor()->file()->service(0)->full_name();
}

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    Answers& answer) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  file.CopyJsonNameTo(&description);
  answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddWithImports(*file.dependency(i), added, answer);
  }
}

Answers AnswerTo(const Question& question, const std::vector<std::string>& names) {
  Answers answer;
  answer.set_valid_host(question.host());
  *answer.mutable_original_request() = question;
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const FileDescriptor* file = nullptr;
  if (question.has_file_by_filename()) file = pool.FindFileByName(question.file_by_filename());
  if (question.has_file_containing_symbol()) {
    file = pool.FindFileContainingSymbol(question.file_containing_symbol());
  }
  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    AddWithImports(*file, added, answer);
  } else if (question.has_list_services()) {
    for (const std::string& name : names) {
      answer.mutable_list_services_response()->add_service()->set_name(name);
    }
  } else if (pool.FindMessageTypeByName(question.all_extension_numbers_of_type()) != nullptr) {
    // No message here has extensions.
    answer.mutable_all_extension_numbers_response()->set_base_type_name(
        question.all_extension_numbers_of_type());
  } else {
    answer.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
    answer.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return answer;
}

std::shared_ptr<grpc::Service> MakeVersion(Gateway& gateway, OpenCalls& calls,
                                           const std::string& name,
                                           const std::vector<std::string>& names) {
  const auto service = std::make_shared<RawService>(gateway, calls, name);
  service->AddBlocking("ServerReflectionInfo", [names](const RawService::Call& call) -> Status {
    while (true) {
      grpc::ByteBuffer buffer;
      ASSIGN_OR_RETURN(const bool has_message, call.Read(buffer));
      if (!has_message) break;
      Question question;
      RETURN_IF_ERROR(ParseSmall(buffer, question));
      if (!call.Write(SerializeSmall(AnswerTo(question, names)))) break;
    }
    return OkStatus();
  });
  return service;
}

}  // namespace

std::vector<std::shared_ptr<grpc::Service>> MakeReflectionServices(Gateway& gateway,
                                                                   OpenCalls& calls,
                                                                   std::vector<std::string> names) {
  const std::string current = ServiceBeside<Question>();
  const std::string alpha = ServiceBeside<grpc::reflection::v1alpha::ServerReflectionRequest>();
  names.insert(names.end(), {current, alpha});
  return {MakeVersion(gateway, calls, current, names), MakeVersion(gateway, calls, alpha, names)};
}

}  // namespace pixmill
