add_library(pixmill_rpc server.cc service.cc transfers.cc wire.cc)
target_compile_definitions(pixmill_rpc PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmill_rpc PUBLIC pixmill_engine pixmill_stubs gRPC::grpc++_reflection)
