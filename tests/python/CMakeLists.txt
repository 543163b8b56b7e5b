# One run, so that the tests share a daemon. Those marked "registry" install from PyPI, and
# `./dev.sh test-full` runs them.
add_test(NAME python_test COMMAND ${PIXMILL_PYTHON} -B -m pytest -q -p no:cacheprovider
                                  -m "not registry" ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python_test PROPERTIES ENVIRONMENT PIXMILL_BUILD=${PROJECT_BINARY_DIR}
                     COST 900)

# Debian has no ONNX Runtime, so that run skips these. dev.sh installs it here.
add_test(NAME python_onnx_test
         COMMAND ${PROJECT_SOURCE_DIR}/build/onnx/bin/python -B -m pytest -q -p no:cacheprovider
                 ${CMAKE_CURRENT_SOURCE_DIR}/test_onnx.py)
set_tests_properties(python_onnx_test PROPERTIES ENVIRONMENT PIXMILL_BUILD=${PROJECT_BINARY_DIR})

# Stand-ins for NVIDIA's driver: a recent one, and one from before cuCtxRecordEvent.
foreach(name fake_cuda fake_old_cuda)
  add_library(${name} MODULE fake_cuda.c)
  target_link_libraries(${name} PRIVATE Threads::Threads)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
target_compile_definitions(fake_cuda PRIVATE HAS_CONTEXT_EVENTS)
