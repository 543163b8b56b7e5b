add_library(pixmill_npy npy.cc)
target_include_directories(pixmill_npy PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pixmill_npy PUBLIC pixmill_messages absl::status absl::statusor absl::strings)

find_package(jsoncpp CONFIG REQUIRED)
add_library(pixmill_json json_reader.cc json_syntax.cc other_names.cc)
pixmill_generate(pixmill_json names other_names_table.cc)
target_include_directories(pixmill_json PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(pixmill_json PUBLIC pixmill_messages absl::status absl::statusor absl::strings
                                   PRIVATE JsonCpp::JsonCpp)
