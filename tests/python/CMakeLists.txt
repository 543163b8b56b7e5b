# One run, so that the tests share a daemon. Those marked "registry" install from PyPI, and
# `./dev.sh test-full` runs them.
add_test(NAME python_test COMMAND ${PIXMILL_PYTHON} -B -m pytest -q -p no:cacheprovider
                                  -m "not registry" ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python_test PROPERTIES ENVIRONMENT PIXMILL_BUILD=${PROJECT_BINARY_DIR})
