# prometheus-cpp's own server cannot answer the probes, so this uses the one beneath it.
find_library(PROMETHEUS_CORE prometheus-cpp-core REQUIRED)
find_library(CIVETWEB civetweb REQUIRED)

add_library(pixmill_metrics http_server.cc metrics.cc)
target_link_libraries(pixmill_metrics PUBLIC pixmill_base PRIVATE ${PROMETHEUS_CORE} ${CIVETWEB})
