find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)

add_library(pixmill_metrics breakdown.cc metrics.cc process.cc)
target_compile_definitions(pixmill_metrics PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmill_metrics PUBLIC pixmill_base PRIVATE ${PROMETHEUS_CORE})
