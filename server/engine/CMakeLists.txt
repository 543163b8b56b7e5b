add_library(pixmill_engine batch_runner.cc engine.cc handle_table.cc job.cc scheduler.cc)
target_link_libraries(pixmill_engine PUBLIC pixmill_plan pixmill_device pixmill_metrics)
