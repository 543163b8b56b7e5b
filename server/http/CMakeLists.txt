find_package(Boost 1.81 CONFIG REQUIRED) # Beast and Asio, which are only headers.
find_package(OpenSSL REQUIRED)
find_package(jsoncpp CONFIG REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page_html.cc @ONLY CONTENT [[
#include "server/http/page.h"

const char pixmill::http::kPageHtml[] = R"embedded(@page@)embedded";
]])

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(pixmill_http ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_html.cc)
target_link_libraries(pixmill_http PUBLIC pixmill_gateway pixmill_pipeline
                                   PRIVATE pixmill_npy Boost::headers JsonCpp::JsonCpp OpenSSL::SSL)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]*undefined")
  # Clang 14 cannot compile a coroutine with this one check.
  target_compile_options(pixmill_http PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
endif()
