set(sources array op_registry op_request op_tester random_graph reference reference_color
            reference_image reference_tensor step_draw)
list(TRANSFORM sources REPLACE ".+" "../support/\\0.cc")
add_library(pixmill_op_tester ${sources})
target_link_libraries(pixmill_op_tester PUBLIC pixmill_engine pixmill_ops GTest::gtest)

add_library(pixmill_sample_files ../support/jpeg_cases.cc ../support/jpeg_mutations.cc
                                 ../support/jpeg_reference.cc ../support/sample_images.cc
                                 ../support/sample_profiles.cc)
target_link_libraries(pixmill_sample_files PUBLIC pixmill_op_tester
                      PRIVATE JPEG::JPEG TIFF::TIFF ZLIB::ZLIB PkgConfig::WebP PkgConfig::Lcms)

# These visit every element of every case.
set_source_files_properties(../support/array.cc ../support/reference_image.cc
                            PROPERTIES COMPILE_OPTIONS -O1)

# These have programs of their own. Every other file is part of ops_test.
set(programs amd fusion jpeg large oclgrind work_sweep)
list(JOIN programs "|" programs)
file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
list(FILTER sources EXCLUDE REGEX "/(${programs})_test\\.cc$")
add_library(pixmill_op_files OBJECT ${sources})
target_link_libraries(pixmill_op_files PUBLIC pixmill_sample_files)

# It brings the objects, since nothing refers to a registration and an archive's would be left out.
add_library(pixmill_one_file_main OBJECT ../support/one_file_main.cc)
target_link_libraries(pixmill_one_file_main PUBLIC pixmill_sample_files GTest::gmock
                                            INTERFACE $<TARGET_OBJECTS:pixmill_op_files>)

# One test for each file, so that they run side by side and seldom compile the same kernel at once.
add_executable(ops_test)
target_link_libraries(ops_test PRIVATE pixmill_one_file_main)
set_target_properties(ops_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_test(NAME ops_${name} COMMAND ops_test ${name})
  list(APPEND kernel_tests ops_${name})
endforeach()

pixmill_test(jpeg_test SOURCES jpeg_test.cc LIBRARIES pixmill_one_file_main)

find_library(RAPIDCHECK rapidcheck REQUIRED)
pixmill_test(fusion_test SOURCES fusion_test.cc LIBRARIES pixmill_one_file_main ${RAPIDCHECK})

# The cost starts these after the Python tests and before those that mostly wait.
set_tests_properties(${kernel_tests} fusion_test PROPERTIES COST 100)
# They compile hundreds of kernels and run each briefly, which is much quicker without PoCL's
# vectoriser and optimiser, and with jemalloc. The daemon's tests have both, and so do these in
# `./dev.sh test-full`.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_libraries(pixmill_one_file_main INTERFACE -Wl,--push-state,--no-as-needed ${JEMALLOC}
                                                        -Wl,--pop-state)
  set_tests_properties(${kernel_tests} fusion_test
                       PROPERTIES ENVIRONMENT POCL_WORK_GROUP_METHOD=loops)
  list(REMOVE_ITEM kernel_tests ops_warp_test) # Its kernels compile sooner once they are optimised.
  set_property(TEST ${kernel_tests} fusion_test
               APPEND PROPERTY ENVIRONMENT POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable)
endif()

find_program(OCLGRIND oclgrind REQUIRED)
pixmill_test(oclgrind_test SOURCES oclgrind_test.cc LIBRARIES pixmill_one_file_main
             UNDER ${OCLGRIND} --data-races --log oclgrind.log)
set_tests_properties(oclgrind_test PROPERTIES ENVIRONMENT PIXMILL_DEVICE=auto COST 50)
file(GLOB kernel_names CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cl)
list(FILTER kernel_names EXCLUDE REGEX "(_mma|/hopper_[a-z]+)\\.cl$") # PTX, which Oclgrind cannot run.
list(FILTER kernel_names EXCLUDE REGEX "/speed\\.cl$") # No operator's.
list(TRANSFORM kernel_names REPLACE "^.*/(.*)\\.cl$" "\\1")
list(JOIN kernel_names "," kernel_names)
target_compile_definitions(oclgrind_test PRIVATE PIXMILL_KERNEL_NAMES="${kernel_names}")

# `./dev.sh compile-amd` runs the tests that need AMD's compiler.
pixmill_test(amd_test SOURCES amd_test.cc LIBRARIES pixmill_one_file_main)
target_compile_definitions(amd_test PRIVATE PIXMILL_KERNEL_NAMES="${kernel_names}")
set_tests_properties(amd_test PROPERTIES ENVIRONMENT GTEST_FILTER=*ReachEveryKernel)

# `./dev.sh test-full` runs these.
pixmill_test(large_test SOURCES large_test.cc LIBRARIES pixmill_op_tester)
pixmill_test(work_sweep_test SOURCES work_sweep_test.cc ../support/extreme_steps.cc
             LIBRARIES pixmill_one_file_main pixmill_costly_files)
set_tests_properties(large_test work_sweep_test PROPERTIES DISABLED ON)
