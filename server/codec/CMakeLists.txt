find_package(JPEG REQUIRED)
find_package(GIF 5.2 REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED) # The first with an error handler for each file.
find_package(PkgConfig REQUIRED)
pkg_check_modules(WebP REQUIRED IMPORTED_TARGET GLOBAL libwebp libwebpdemux libwebpmux)
pkg_check_modules(Lcms REQUIRED IMPORTED_TARGET GLOBAL lcms2)
pkg_check_modules(Deflate REQUIRED IMPORTED_TARGET GLOBAL libdeflate)
# libavif and libheif are loaded when a file needs them, so only their headers are needed here.
find_path(AVIF_INCLUDE_DIR avif/avif.h REQUIRED)
find_path(HEIF_INCLUDE_DIR libheif/heif.h REQUIRED)

set(readers avif.cc bmp.cc canvas.cc codec.cc coded_pictures.cc gif.cc heic.cc heif_boxes.cc jpeg.cc
            jpeg_scans.cc like_pillow.cc png.cc signature.cc tiff.cc tiff_costs.cc tiff_samples.cc
            webp.cc webp_costs.cc webp_lossless.cc)
set(huffman jpeg_bits.cc jpeg_codes.cc jpeg_huffman.cc jpeg_progressive.cc)
set(metadata exif.cc jpeg_metadata.cc png_metadata.cc tiff_directory.cc tiff_metadata.cc)
set(profiles color_profile.cc color_tables.cc lcms.cc)
set(writers avif_writer.cc encode.cc jpeg_writer.cc png_writer.cc webp_writer.cc)
add_library(pixmill_codec ${readers} ${huffman} ${metadata} ${profiles} ${writers})
target_include_directories(pixmill_codec SYSTEM PRIVATE ${AVIF_INCLUDE_DIR} ${HEIF_INCLUDE_DIR})
target_link_libraries(pixmill_codec PUBLIC pixmill_base
                      PRIVATE GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::Deflate
                              PkgConfig::Lcms PkgConfig::WebP ${CMAKE_DL_LIBS})
# Below this, g++ makes no vector code of the row filters.
set_source_files_properties(png_writer.cc PROPERTIES COMPILE_OPTIONS -O3)
