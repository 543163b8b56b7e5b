file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_ops ${sources})
target_link_libraries(pixmill_ops PUBLIC pixmill_plan pixmill_codec)
pixmill_generate(pixmill_ops registry operators.cc)
