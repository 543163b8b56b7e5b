file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_engine ${sources})
target_link_libraries(pixmill_engine PUBLIC pixmill_plan pixmill_device pixmill_metrics)
