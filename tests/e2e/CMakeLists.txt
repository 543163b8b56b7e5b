pixmill_test(e2e_client_test SOURCES client_test.cc client_batch_test.cc client_draws_test.cc
                                     client_failure_test.cc
             LIBRARIES pixmill_client pixmill_opencv_imgproc)
target_compile_definitions(e2e_client_test PRIVATE PIXMILLD="$<TARGET_FILE:pixmilld>"
                                                   CACHE_DIR="${PROJECT_BINARY_DIR}/tests/cache")
add_dependencies(e2e_client_test pixmilld)

# `./dev.sh test-full` runs those that need `./dev.sh package`, libvips or a browser.
file(GLOB names CONFIGURE_DEPENDS test_*.py)
list(TRANSFORM names REPLACE "^.*/test_(.*)\\.py$" "\\1")
list(REMOVE_ITEM names package page thumbnail_peers wheels)
foreach(name ${names})
  set(python ${PIXMILL_PYTHON})
  if(name STREQUAL triton) # tritonclient is not in Debian, so dev.sh installs it here.
    set(python ${PROJECT_SOURCE_DIR}/build/pyenv/bin/python)
  endif()
  add_test(NAME e2e_${name}_test
           COMMAND ${python} -B -m pytest -q -p no:cacheprovider
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(e2e_${name}_test PROPERTIES ENVIRONMENT PIXMILL_BUILD=${PROJECT_BINARY_DIR})
endforeach()
# The longest start early, so that no core is idle at the end.
set_tests_properties(e2e_operators_test e2e_faults_test PROPERTIES COST 50)
