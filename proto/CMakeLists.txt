set(out ${CMAKE_CURRENT_BINARY_DIR})
set(v1 ${out}/pixmill/v1)
set(protos pixmill/v1/tensor.proto pixmill/v1/ops.proto pixmill/v1/service.proto)
set(messages ${v1}/tensor.pb.cc ${v1}/ops.pb.cc ${v1}/service.pb.cc)

add_custom_command(
  OUTPUT ${messages} ${v1}/service.grpc.pb.cc ${out}/pixmill.desc
  COMMAND protobuf::protoc -I. --cpp_out=${out} --descriptor_set_out=${out}/pixmill.desc ${protos}
  COMMAND protobuf::protoc -I. --grpc_out=${out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> pixmill/v1/service.proto
  DEPENDS ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(pixmill_messages ${messages})
target_include_directories(pixmill_messages SYSTEM PUBLIC ${out})
target_link_libraries(pixmill_messages PUBLIC protobuf::libprotobuf)

add_library(pixmill_stubs ${v1}/service.grpc.pb.cc)
target_link_libraries(pixmill_stubs PUBLIC pixmill_messages gRPC::grpc++)
