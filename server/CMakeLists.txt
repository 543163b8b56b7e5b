foreach(folder base codec plan ops device metrics engine pipeline gateway rpc http triton tune)
  add_subdirectory(${folder})
endforeach()

find_library(JEMALLOC jemalloc REQUIRED)

add_executable(pixmilld flags.cc main.cc serve.cc)
target_compile_definitions(pixmilld PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmilld PRIVATE pixmill_triton pixmill_health_descriptors pixmill_ops
                                       pixmill_http pixmill_tune absl::synchronization CLI11::CLI11)
# glibc's allocator gives large messages' pages back after each use, and then faults them in again.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_libraries(pixmilld PRIVATE -Wl,--no-as-needed ${JEMALLOC} -Wl,--as-needed)
endif()
