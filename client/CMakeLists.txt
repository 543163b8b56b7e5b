# Two libraries, so that the command and the package carry no OpenCV.
set(sources arguments batch error graph json shared_memory stream tensor tensor_client transport
            internal/attempts internal/item_packer internal/layout internal/replicas
            internal/request_id internal/session internal/wire)
list(TRANSFORM sources REPLACE ".+" "cpp/pixmill/client/\\0.cc")
add_library(pixmill_tensor_client ${sources})
target_include_directories(pixmill_tensor_client PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cpp>
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/generated>)
pixmill_generate(pixmill_tensor_client cpp pixmill/client/graph_options.h
                 pixmill/client/graph_methods.inc pixmill/client/graph_methods.cc)
target_compile_features(pixmill_tensor_client PUBLIC cxx_std_20)
target_link_libraries(pixmill_tensor_client PUBLIC pixmill_stubs absl::cord absl::status
                                                   absl::statusor absl::strings Threads::Threads)
find_package(OpenSSL REQUIRED)
target_link_libraries(pixmill_tensor_client PRIVATE pixmill_json OpenSSL::Crypto)
add_library(pixmill::tensor_client ALIAS pixmill_tensor_client)

add_library(pixmill_client cpp/pixmill/client/client.cc cpp/pixmill/client/geometry.cc
                           cpp/pixmill/client/mat.cc)
target_link_libraries(pixmill_client PUBLIC pixmill_tensor_client pixmill_opencv_imgproc)
add_library(pixmill::client ALIAS pixmill_client)

set(sources bench commands connect file_kinds files load map map_listing map_marks map_results
            map_steps map_window operator_files operator_flags operators output pictures probe
            request)
list(TRANSFORM sources REPLACE ".+" "cli/\\0.cc")
add_library(pixmill_cli ${sources})
pixmill_generate(pixmill_cli command declared_commands.cc)
target_include_directories(pixmill_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pixmill_cli PUBLIC pixmill_tensor_client pixmill_npy absl::str_format
                                  PRIVATE OpenSSL::Crypto)

add_executable(pixmill cli/main.cc)
target_compile_definitions(pixmill PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmill PRIVATE pixmill_cli absl::synchronization CLI11::CLI11)

add_executable(pixmill-demo demo/demo.cc)
target_link_libraries(pixmill-demo PRIVATE pixmill_client pixmill_cli)

# The Python client looks for it at ../lib from pixmilld.
add_library(pixmill_reader MODULE reader/reader.c)
target_compile_options(pixmill_reader PRIVATE -O2)
target_link_libraries(pixmill_reader PRIVATE Threads::Threads)
set_target_properties(pixmill_reader PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(pixmilld pixmill_reader)
install(TARGETS pixmill_reader LIBRARY DESTINATION lib)
