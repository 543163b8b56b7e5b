# `cpack --config build/CPackConfig.cmake -B build` makes a Debian package: what `cmake --install`
# copies, and a systemd service. Unlike the archive, it uses Debian's own shared libraries.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(service COMPONENT service EXCLUDE_FROM_ALL)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/systemd/pixmill.service DESTINATION lib/systemd/system ${service})
install(FILES ${CMAKE_CURRENT_LIST_DIR}/systemd/pixmill.default DESTINATION /etc/default RENAME pixmill ${service})
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/pixmill RENAME copyright ${service})

set(CPACK_GENERATOR DEB)
set(CPACK_COMPONENTS_ALL Unspecified service)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "pixmill" CACHE STRING "The Debian package's Maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "image and tensor pipelines on OpenCL devices, over gRPC and HTTP")
set(CPACK_PACKAGE_DESCRIPTION "The daemon pixmilld, its systemd service, and the pixmill command.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION graphics)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libavif and libheif are loaded as files need them, so dpkg-shlibdeps does not see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, init-system-helpers, libavif15")
# A GPU's driver often comes from its vendor and not as a package. libheif brings GPL code.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, libheif1")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
