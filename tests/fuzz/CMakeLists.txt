add_library(pixmill_fuzz_targets files.cc http.cc images.cc messages.cc profiles.cc)
target_compile_definitions(pixmill_fuzz_targets
                           PRIVATE PIXMILL_PIPELINES="${PROJECT_SOURCE_DIR}/pipelines")
target_link_libraries(pixmill_fuzz_targets PUBLIC pixmill_http pixmill_triton pixmill_npy pixmill_sample_files
                                                  JPEG::JPEG TIFF::TIFF ZLIB::ZLIB PkgConfig::WebP)

target_link_libraries(pixmill_fuzz_targets PRIVATE pixmill_kept_files)

pixmill_test(fuzz_test SOURCES fuzz_test.cc LIBRARIES pixmill_fuzz_targets pixmill_one_file_main)

add_library(pixmill_fuzzer_entry OBJECT fuzzer.cc)
target_link_libraries(pixmill_fuzzer_entry PUBLIC pixmill_fuzz_targets)
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link") # As `./dev.sh fuzz` builds.
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE pixmill_fuzzer_entry pixmill_op_files -fsanitize=fuzzer)
endif()
