# gRPC's health service has no descriptors of its own, and reflection needs them for grpcurl.
find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
set(out ${CMAKE_CURRENT_BINARY_DIR})
set(health ${out}/grpc/health/v1/health.pb.cc)
set(reflection ${out}/grpc/reflection/v1/reflection.pb.cc
               ${out}/grpc/reflection/v1alpha/reflection.pb.cc)
add_custom_command(
  OUTPUT ${health} ${reflection}
  COMMAND protobuf::protoc -I${GRPC_PROTO_DIR} --cpp_out=${out} grpc/health/v1/health.proto
          grpc/reflection/v1/reflection.proto grpc/reflection/v1alpha/reflection.proto)
# Nothing refers to it, so a static library's copy would be left out.
add_library(pixmill_health_descriptors OBJECT ${health})
target_include_directories(pixmill_health_descriptors SYSTEM PRIVATE ${out})
target_link_libraries(pixmill_health_descriptors PUBLIC protobuf::libprotobuf)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_rpc ${sources} ${reflection})
target_include_directories(pixmill_rpc SYSTEM PRIVATE ${out})
target_link_libraries(pixmill_rpc PUBLIC pixmill_gateway gRPC::grpc++)
