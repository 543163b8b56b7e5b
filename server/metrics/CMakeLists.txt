find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)

add_library(pixmill_metrics metrics.cc)
target_link_libraries(pixmill_metrics PUBLIC pixmill_base PRIVATE ${PROMETHEUS_CORE})
