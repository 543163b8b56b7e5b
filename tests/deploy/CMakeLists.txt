# The slow tests beside this one are full.sh's.
add_test(NAME monitoring_test
         COMMAND ${PIXMILL_PYTHON} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_monitoring.py)
set_tests_properties(monitoring_test PROPERTIES ENVIRONMENT PIXMILL_BUILD=${PROJECT_BINARY_DIR})
