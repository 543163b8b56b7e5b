# The peer of rows E5 and E6. It needs only libraries that the package has.
add_executable(pixmill-echo echo_server.cc)
target_compile_options(pixmill-echo PRIVATE -O2)
target_link_libraries(pixmill-echo PRIVATE -Wl,--as-needed pixmill_stubs absl::synchronization)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_libraries(pixmill-echo PRIVATE -Wl,--no-as-needed ${JEMALLOC} -Wl,--as-needed)
endif()
