file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_base ${sources})
target_include_directories(pixmill_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pixmill_base PUBLIC absl::status absl::statusor absl::strings
                                          absl::inlined_vector Threads::Threads)
