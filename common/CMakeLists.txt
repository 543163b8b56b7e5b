add_library(pixmill_npy npy.cc)
target_include_directories(pixmill_npy PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pixmill_npy PUBLIC pixmill_messages absl::status absl::statusor absl::strings)
