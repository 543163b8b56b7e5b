find_package(GTest CONFIG REQUIRED)

# Tests spend their time in kernels and libraries, so optimising them only slows the build.
add_compile_options(-O0 $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fno-sanitize=fuzzer-no-link>)

# pixmill_test(NAME SOURCES ... LIBRARIES ... [UNDER COMMAND ...])
function(pixmill_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;UNDER")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${arg_UNDER} $<TARGET_FILE:${name}>)
endfunction()

pixmill_test(client_test SOURCES unit/client_test.cc unit/client_signatures_test.cc unit/json_test.cc
             LIBRARIES pixmill_client pixmill_cli)

find_package(JPEG REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
pixmill_test(codec_test
             SOURCES unit/codec_test.cc unit/codec_encode_test.cc unit/jpeg_huffman_test.cc
                     support/jpeg_mutations.cc support/jpeg_reference.cc support/sample_images.cc
             LIBRARIES pixmill_codec JPEG::JPEG TIFF::TIFF ZLIB::ZLIB PkgConfig::WebP)

add_library(pixmill_kept_files INTERFACE)
target_compile_definitions(pixmill_kept_files
                           INTERFACE PIXMILL_KEPT_FILES="${CMAKE_CURRENT_SOURCE_DIR}/support/files")
target_sources(codec_test PRIVATE unit/metadata_test.cc)
target_link_libraries(codec_test PRIVATE pixmill_kept_files)

add_library(pixmill_costly_files OBJECT support/costly_files.cc)
target_link_libraries(pixmill_costly_files PUBLIC pixmill_base TIFF::TIFF PkgConfig::WebP GTest::gtest)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize") # The sanitizers replace malloc too.
  pixmill_test(codec_memory_test SOURCES unit/codec_memory_test.cc support/sample_images.cc
               LIBRARIES pixmill_codec pixmill_costly_files pixmill_kept_files JPEG::JPEG ZLIB::ZLIB)
endif()
# It visits every sample of large images.
set_source_files_properties(support/sample_images.cc PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

pixmill_test(core_test SOURCES unit/base_test.cc unit/batcher_test.cc unit/parameters_test.cc
                               unit/launch_order_test.cc unit/teams_test.cc unit/wire_test.cc
             LIBRARIES pixmill_rpc)
pixmill_test(gateway_test SOURCES unit/admission_test.cc unit/forecast_test.cc unit/gateway_test.cc
             LIBRARIES pixmill_gateway pixmill_ops)
pixmill_test(engine_test SOURCES unit/device_test.cc unit/engine_test.cc unit/transfer_runs_test.cc
                                 unit/way_policy_test.cc unit/way_test.cc
             LIBRARIES pixmill_op_tester pixmill_tune)
pixmill_test(engine_load_test SOURCES unit/engine_load_test.cc LIBRARIES pixmill_engine pixmill_ops)
add_test(NAME layers_test COMMAND ${PIXMILL_PYTHON} -B -m pytest -q -p no:cacheprovider
                                  ${CMAKE_CURRENT_SOURCE_DIR}/unit/test_layers.py)
add_test(NAME generator_test COMMAND ${PIXMILL_PYTHON} -B -m pytest -q -p no:cacheprovider
                                     ${CMAKE_CURRENT_SOURCE_DIR}/unit/test_generator.py)
