add_library(pixmill_op_tester ../support/array.cc ../support/op_request.cc ../support/op_tester.cc
                              ../support/reference.cc ../support/reference_image.cc)
target_link_libraries(pixmill_op_tester PUBLIC pixmill_engine pixmill_ops GTest::gtest)
# These visit every element of every case.
set_source_files_properties(../support/array.cc ../support/reference.cc
                            ../support/reference_image.cc PROPERTIES COMPILE_OPTIONS -O1)

pixmill_test(ops_test LIBRARIES pixmill_op_tester SOURCES transpose_test.cc)
