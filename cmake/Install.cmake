# What `cmake --install` copies. package.sh adds the shared libraries, under lib/.
foreach(program pixmill pixmilld)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
    # A RUNPATH, unlike an RPATH, does not apply to the drivers that the program loads.
    target_link_options(${program} PRIVATE LINKER:--enable-new-dtags LINKER:--as-needed)
    install(TARGETS ${program} RUNTIME DESTINATION bin)
  endif()
endforeach()
install(DIRECTORY proto/pixmill DESTINATION share/pixmill FILES_MATCHING PATTERN "*.proto")
install(FILES ${PROJECT_BINARY_DIR}/proto/pixmill.desc DESTINATION share/pixmill)
if(EXISTS ${PROJECT_SOURCE_DIR}/pipelines)
  install(DIRECTORY pipelines DESTINATION share/pixmill)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Sdk.cmake)
include(${PROJECT_SOURCE_DIR}/deploy/Deb.cmake OPTIONAL)
