add_subdirectory(../npy npy)

# Two libraries, so that the command and the package carry no OpenCV.
set(sources cpp/pixmill/client)
add_library(pixmill_tensor_client ${sources}/error.cc ${sources}/json.cc ${sources}/tensor.cc
                                  ${sources}/tensor_client.cc ${sources}/transport.cc)
target_include_directories(pixmill_tensor_client PUBLIC cpp)
target_compile_features(pixmill_tensor_client PUBLIC cxx_std_20)
target_link_libraries(pixmill_tensor_client PUBLIC pixmill_stubs absl::cord absl::status
                                                   absl::statusor absl::strings)
add_library(pixmill::tensor_client ALIAS pixmill_tensor_client)

add_library(pixmill_client ${sources}/client.cc ${sources}/mat.cc)
target_link_libraries(pixmill_client PUBLIC pixmill_tensor_client pixmill_opencv_core)
add_library(pixmill::client ALIAS pixmill_client)

add_library(pixmill_cli cli/commands.cc cli/files.cc cli/load.cc cli/request.cc)
target_include_directories(pixmill_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pixmill_cli PUBLIC pixmill_tensor_client pixmill_npy absl::str_format
                                         Threads::Threads)

add_executable(pixmill cli/main.cc)
target_compile_definitions(pixmill PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmill PRIVATE pixmill_cli CLI11::CLI11)
# Reading flags takes no time, and optimising CLI11 does.
target_compile_options(pixmill PRIVATE -O0)

add_executable(pixmill-demo demo/demo.cc)
target_link_libraries(pixmill-demo PRIVATE pixmill_client pixmill_cli pixmill_opencv_imgproc)
