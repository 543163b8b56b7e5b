add_library(pixmill_base files.cc host_bytes.cc range_allocator.cc status.cc stored_value.cc tensor.cc thread_pool.cc)
target_include_directories(pixmill_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pixmill_base PUBLIC absl::status absl::statusor absl::strings
                                          absl::inlined_vector Threads::Threads)
