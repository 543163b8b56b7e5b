add_library(pixmill_tune probes.cc tuner.cc)
target_link_libraries(pixmill_tune PUBLIC pixmill_engine)
