set(out ${CMAKE_CURRENT_BINARY_DIR})
set(v1 ${out}/pixmill/v1)
set(protos pixmill/v1/tensor.proto pixmill/v1/ops.proto pixmill/v1/service.proto)
set(messages ${v1}/tensor.pb.cc ${v1}/ops.pb.cc ${v1}/service.pb.cc)

add_custom_command(
  OUTPUT ${messages} ${v1}/service.grpc.pb.cc ${out}/pixmill.desc
  COMMAND protobuf::protoc -I. --cpp_out=${out} --descriptor_set_out=${out}/pixmill.desc
          --include_source_info ${protos}
  COMMAND protobuf::protoc -I. --grpc_out=${out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> pixmill/v1/service.proto
  DEPENDS ${protos}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_library(pixmill_messages ${messages})
target_include_directories(pixmill_messages SYSTEM PUBLIC ${out})
target_link_libraries(pixmill_messages PUBLIC protobuf::libprotobuf)

add_library(pixmill_stubs ${v1}/service.grpc.pb.cc)
target_link_libraries(pixmill_stubs PUBLIC pixmill_messages gRPC::grpc++)

# Debian's Python, even where another is first on the PATH: it has the python3-* packages.
find_program(PIXMILL_PYTHON python3 HINTS /usr/bin REQUIRED)

# pixmill_generate(TARGET PART FILE...): adds the files that a part of the generator writes, which
# lie under generated/ in the caller's build folder.
function(pixmill_generate target part)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(descriptors ${PROJECT_BINARY_DIR}/proto/pixmill.desc)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE files)
  file(GLOB generator CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/generator/*.py)
  add_custom_command(
    OUTPUT ${files}
    COMMAND ${PIXMILL_PYTHON} -B -m generator ${descriptors} ${part} ${folder}
    DEPENDS ${descriptors} ${generator} pixmill_messages
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/proto)
  target_sources(${target} PRIVATE ${files})
endfunction()
