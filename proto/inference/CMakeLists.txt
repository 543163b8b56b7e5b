# No gRPC stubs: the service takes raw buffers, and registers its methods from the descriptor.
cmake_path(GET CMAKE_CURRENT_BINARY_DIR PARENT_PATH out)
add_custom_command(
  OUTPUT inference.pb.cc inference.pb.h
  COMMAND protobuf::protoc -I. --cpp_out=${out} inference/inference.proto
  DEPENDS inference.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/..)

add_library(pixmill_inference_messages ${CMAKE_CURRENT_BINARY_DIR}/inference.pb.cc)
target_include_directories(pixmill_inference_messages SYSTEM PUBLIC ${out})
target_link_libraries(pixmill_inference_messages PUBLIC protobuf::libprotobuf)
