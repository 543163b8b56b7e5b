find_package(OpenCL REQUIRED)
find_package(OpenSSL REQUIRED)

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/kernels/*)
list(TRANSFORM kernel_files PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE kernel_paths)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${kernel_files}"
          -DOUTPUT=${embedded} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  VERBATIM)

add_library(pixmill_device binary_store.cc child.cc compiler.cc device.cc discovery.cc
                           imported_memory.cc kernel_source.cc memory.cc nvidia_driver.cc
                           pinned_pages.cc pinned_pool.cc pocl.cc program_cache.cc queue.cc
                           tuning.cc ${embedded})
target_link_libraries(pixmill_device PUBLIC pixmill_base OpenCL::OpenCL spdlog::spdlog
                      PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
