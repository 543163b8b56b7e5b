# find_package(pixmill) gives pixmill::client. With `COMPONENTS tensor_client` it looks for no
# OpenCV, and only pixmill::tensor_client can be linked.
include(CMakeFindDependencyMacro)
if(NOT CMAKE_C_COMPILER_LOADED)
  enable_language(C) # gRPC's own dependencies are looked for with it.
endif()
find_dependency(Threads)
find_dependency(OpenSSL)
find_dependency(Protobuf MODULE) # Before gRPC, which would look for a config file.
find_dependency(gRPC CONFIG)
find_dependency(absl CONFIG)
if(NOT TARGET JsonCpp::JsonCpp) # Its file cannot be read twice.
  find_dependency(jsoncpp CONFIG)
endif()

foreach(component IN LISTS pixmill_FIND_COMPONENTS)
  if(component MATCHES "^(tensor_)?client$")
    set(pixmill_${component}_FOUND TRUE)
  elseif(pixmill_FIND_REQUIRED_${component})
    set(pixmill_FOUND FALSE)
    set(pixmill_NOT_FOUND_MESSAGE "pixmill has the components client and tensor_client")
    return()
  endif()
endforeach()
if(NOT pixmill_FIND_COMPONENTS STREQUAL "tensor_client" AND NOT TARGET pixmill_opencv_core)
  include(${CMAKE_CURRENT_LIST_DIR}/OpenCV.cmake)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/pixmillTargets.cmake)
