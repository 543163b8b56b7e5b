add_custom_command(
  OUTPUT pipeline_file.pb.cc pipeline_file.pb.h
  COMMAND protobuf::protoc -I. -Iproto --cpp_out=${PROJECT_BINARY_DIR}
          server/pipeline/pipeline_file.proto
  DEPENDS pipeline_file.proto pixmill_messages
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_pipeline ${sources} ${CMAKE_CURRENT_BINARY_DIR}/pipeline_file.pb.cc)
target_include_directories(pixmill_pipeline SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(pixmill_pipeline PUBLIC pixmill_engine pixmill_json
                                       PRIVATE pixmill_codec pixmill_npy)
