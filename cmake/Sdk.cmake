# The C++ library, for find_package(pixmill). Only `cmake --install BUILD --component sdk` copies
# it, so that the archive and the .deb stay small.
include(CMakePackageConfigHelpers)
set(sdk COMPONENT sdk EXCLUDE_FROM_ALL)
set(config_folder lib/cmake/pixmill)

foreach(name messages stubs json tensor_client client)
  set_target_properties(pixmill_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  install(TARGETS pixmill_${name} EXPORT pixmill_sdk ARCHIVE DESTINATION lib ${sdk}
          INCLUDES DESTINATION include)
endforeach()
set_target_properties(pixmill_messages PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/proto>
  INTERFACE_SYSTEM_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/proto>)
install(DIRECTORY client/cpp/pixmill/client ${PROJECT_BINARY_DIR}/client/generated/pixmill/client
                  ${PROJECT_BINARY_DIR}/proto/pixmill/v1
        DESTINATION include/pixmill ${sdk}
        FILES_MATCHING PATTERN "*.h" PATTERN "*.inc" PATTERN internal EXCLUDE)

install(EXPORT pixmill_sdk NAMESPACE pixmill:: FILE pixmillTargets.cmake
        DESTINATION ${config_folder} ${sdk})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/pixmillConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES cmake/pixmillConfig.cmake cmake/OpenCV.cmake
              ${PROJECT_BINARY_DIR}/pixmillConfigVersion.cmake
        DESTINATION ${config_folder} ${sdk})
