add_library(pixmill_tune probes.cc self_test.cc speed.cc trial.cc tuner.cc)
target_link_libraries(pixmill_tune PUBLIC pixmill_engine)
