cmake_minimum_required(VERSION 3.25)
project(pixmill VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# For every file of a program: the linker may keep any one file's copy of std::string for all.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Resize weights must round as Pillow's do, so the compiler may not fuse multiplies and adds.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
  # g++ merges look-alike functions of different files, and then warns that their types differ.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-ipa-icf>)
  # It also takes each included file for a header, where private types would be a mistake.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()

option(PIXMILL_TESTS "Build the tests" ON)

find_package(Threads REQUIRED)
find_package(Protobuf MODULE REQUIRED) # Before gRPC, which would look for a config file.
find_package(gRPC CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
include(cmake/OpenCV.cmake)

add_subdirectory(proto)
add_subdirectory(proto/inference)
add_subdirectory(common)
add_subdirectory(server)
add_subdirectory(client)
include(cmake/Install.cmake)
if(PIXMILL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/BuildSpeed.cmake)
