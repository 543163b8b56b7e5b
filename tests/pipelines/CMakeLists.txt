pixmill_test(pipeline_test SOURCES definition_test.cc infer_wire_test.cc LIBRARIES pixmill_triton)
target_compile_definitions(pipeline_test PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
