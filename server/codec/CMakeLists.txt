find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED) # The first with an error handler for each file.
find_package(PkgConfig REQUIRED)
pkg_check_modules(WebP REQUIRED IMPORTED_TARGET GLOBAL libwebp libwebpdemux)

add_library(pixmill_codec canvas.cc codec.cc exif.cc jpeg.cc
                          jpeg_scans.cc png.cc signature.cc tiff.cc tiff_costs.cc
                          tiff_samples.cc webp.cc webp_costs.cc webp_lossless.cc)
target_link_libraries(pixmill_codec PUBLIC pixmill_base
                                    PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::WebP)

# What a file says beside its pixels.
target_sources(pixmill_codec PRIVATE jpeg_metadata.cc png_metadata.cc tiff_directory.cc
                                     tiff_metadata.cc)

# Colour profiles.
pkg_check_modules(Lcms REQUIRED IMPORTED_TARGET GLOBAL lcms2)
target_sources(pixmill_codec PRIVATE color_profile.cc color_tables.cc lcms.cc)
target_link_libraries(pixmill_codec PRIVATE PkgConfig::Lcms)

# libavif and libheif are loaded when a file needs them, so only their headers are needed here.
find_package(GIF 5.2 REQUIRED)
find_path(AVIF_INCLUDE_DIR avif/avif.h REQUIRED)
find_path(HEIF_INCLUDE_DIR libheif/heif.h REQUIRED)
target_sources(pixmill_codec PRIVATE avif.cc bmp.cc coded_pictures.cc gif.cc heic.cc heif_boxes.cc)
target_include_directories(pixmill_codec SYSTEM PRIVATE ${AVIF_INCLUDE_DIR} ${HEIF_INCLUDE_DIR})
target_link_libraries(pixmill_codec PRIVATE GIF::GIF ${CMAKE_DL_LIBS})

# What spares libjpeg its own Huffman decoding.
target_sources(pixmill_codec PRIVATE jpeg_bits.cc jpeg_codes.cc jpeg_huffman.cc jpeg_progressive.cc)

# The writers.
target_sources(pixmill_codec PRIVATE avif_writer.cc encode.cc jpeg_writer.cc png_writer.cc
                                     webp_writer.cc)
pkg_check_modules(Writers REQUIRED IMPORTED_TARGET GLOBAL libdeflate libwebpmux)
target_link_libraries(pixmill_codec PRIVATE PkgConfig::Writers)
# Below this, g++ makes no vector code of the row filters.
set_source_files_properties(png_writer.cc PROPERTIES COMPILE_OPTIONS -O3)
