add_subdirectory(base)
add_subdirectory(codec)
