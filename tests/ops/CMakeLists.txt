add_library(pixmill_op_tester ../support/array.cc ../support/op_request.cc ../support/op_tester.cc
                              ../support/reference.cc ../support/reference_image.cc)
target_link_libraries(pixmill_op_tester PUBLIC pixmill_engine pixmill_ops GTest::gtest)

add_library(pixmill_sample_files ../support/jpeg_cases.cc ../support/jpeg_mutations.cc
                                 ../support/sample_images.cc)
target_link_libraries(pixmill_sample_files PUBLIC pixmill_op_tester
                      PRIVATE JPEG::JPEG TIFF::TIFF ZLIB::ZLIB PkgConfig::WebP)

# These visit every element of every case.
set_source_files_properties(../support/array.cc ../support/reference.cc
                            ../support/reference_image.cc PROPERTIES COMPILE_OPTIONS -O1)

pixmill_test(ops_test
             SOURCES arithmetic_test.cc concat_test.cc convert_color_test.cc convert_test.cc
                     crop_test.cc decode_test.cc filter2d_test.cc launch_test.cc resize_test.cc
                     transpose_test.cc warp_test.cc work_test.cc
             LIBRARIES pixmill_sample_files)
# The longest by far, so it starts first and the others run beside it.
set_tests_properties(ops_test PROPERTIES COST 1000)

pixmill_test(jpeg_test SOURCES jpeg_test.cc LIBRARIES pixmill_sample_files)

pixmill_test(conv2d_test SOURCES conv2d_test.cc ../support/reference_conv.cc
             LIBRARIES pixmill_op_tester)
set_source_files_properties(../support/reference_conv.cc PROPERTIES COMPILE_OPTIONS -O1)

find_library(RAPIDCHECK rapidcheck REQUIRED)
pixmill_test(fusion_test SOURCES fusion_test.cc ../support/random_graph.cc
             LIBRARIES pixmill_op_tester ${RAPIDCHECK})

find_program(OCLGRIND oclgrind REQUIRED)
pixmill_test(oclgrind_test SOURCES oclgrind_test.cc LIBRARIES pixmill_sample_files
             UNDER ${OCLGRIND} --data-races --log oclgrind.log)
set_tests_properties(oclgrind_test PROPERTIES ENVIRONMENT PIXMILL_DEVICE=auto)
file(GLOB kernel_names CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cl)
list(FILTER kernel_names EXCLUDE REGEX "_mma\\.cl$") # PTX, which Oclgrind cannot run.
list(FILTER kernel_names EXCLUDE REGEX "/speed\\.cl$") # No operator's.
list(TRANSFORM kernel_names REPLACE "^.*/(.*)\\.cl$" "\\1")
list(JOIN kernel_names "," kernel_names)
target_compile_definitions(oclgrind_test PRIVATE PIXMILL_KERNEL_NAMES="${kernel_names}")

# `./dev.sh compile-amd` runs the tests that need AMD's compiler.
pixmill_test(amd_test SOURCES amd_test.cc LIBRARIES pixmill_sample_files)
target_compile_definitions(amd_test PRIVATE PIXMILL_KERNEL_NAMES="${kernel_names}")
set_tests_properties(amd_test PROPERTIES ENVIRONMENT GTEST_FILTER=*ReachEveryKernel)

# `./dev.sh test-full` runs these.
pixmill_test(large_test SOURCES large_test.cc LIBRARIES pixmill_op_tester)
pixmill_test(work_sweep_test SOURCES work_sweep_test.cc ../support/extreme_steps.cc
             LIBRARIES pixmill_sample_files pixmill_costly_files)
set_tests_properties(large_test work_sweep_test PROPERTIES DISABLED ON)
