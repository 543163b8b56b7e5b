file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_triton ${sources})
target_compile_definitions(pixmill_triton PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmill_triton PUBLIC pixmill_rpc pixmill_pipeline pixmill_inference_messages)
