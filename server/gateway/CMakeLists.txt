find_package(OpenSSL REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_gateway ${sources})
target_compile_definitions(pixmill_gateway PRIVATE PIXMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(pixmill_gateway PUBLIC pixmill_engine PRIVATE pixmill_codec OpenSSL::Crypto)
