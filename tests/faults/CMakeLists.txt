find_package(OpenCL REQUIRED)

# tests/e2e/test_faults.py preloads it.
add_library(opencl_faults MODULE shim.cc)
target_link_libraries(opencl_faults PRIVATE OpenCL::OpenCL ${CMAKE_DL_LIBS})
target_compile_options(opencl_faults PRIVATE -fno-sanitize=all)
set_target_properties(opencl_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
