# Defines pixmill_opencv_core and pixmill_opencv_imgproc. Debian ships OpenCV's own CMake package
# only with all of its modules, which bring hundreds of other packages.
find_path(PIXMILL_OPENCV_INCLUDE_DIR opencv2/imgproc.hpp PATH_SUFFIXES opencv4 REQUIRED)
foreach(module core imgproc)
  find_library(PIXMILL_OPENCV_${module} opencv_${module} REQUIRED)
  add_library(pixmill_opencv_${module} UNKNOWN IMPORTED)
  set_target_properties(pixmill_opencv_${module} PROPERTIES
    IMPORTED_LOCATION ${PIXMILL_OPENCV_${module}}
    INTERFACE_INCLUDE_DIRECTORIES ${PIXMILL_OPENCV_INCLUDE_DIR})
endforeach()
target_link_libraries(pixmill_opencv_imgproc INTERFACE pixmill_opencv_core)
