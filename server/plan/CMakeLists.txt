file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_plan ${sources})
target_link_libraries(pixmill_plan PUBLIC pixmill_base pixmill_messages)
