#include "server/rpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "server/rpc/errors.h"

namespace pixmill {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::reflection::v1alpha::ServerReflection;
using Answers = grpc::reflection::v1alpha::ServerReflectionResponse;
using Question = grpc::reflection::v1alpha::ServerReflectionRequest;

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

class Reflection final : public ServerReflection::Service {
 public:
  Reflection(const Gateway& gateway, std::vector<std::string> names)
      : gateway_(gateway), names_(std::move(names)) {
    names_.emplace_back(ServerReflection::service_full_name());
  }

  grpc::Status ServerReflectionInfo(grpc::ServerContext* context,
                                    grpc::ServerReaderWriter<Answers, Question>* stream) override {
    if (const auto caller = gateway_.Identify(*context); !caller.ok()) {
      return Answer(caller.status(), *context);
    }
    for (Question question; stream->Read(&question) && stream->Write(AnswerTo(question));) {
    }
    return grpc::Status::OK;
  }

 private:
  Answers AnswerTo(const Question& question) const {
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
      for (const std::string& name : names_) {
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

  const Gateway& gateway_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeReflectionService(const Gateway& gateway,
                                                     std::vector<std::string> service_names) {
  return std::make_unique<Reflection>(gateway, std::move(service_names));
}

}  // namespace pixmill
