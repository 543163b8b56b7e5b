find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF 4.5 REQUIRED) # The first with an error handler for each file.
find_package(PkgConfig REQUIRED)
pkg_check_modules(WebP REQUIRED IMPORTED_TARGET GLOBAL libwebp libwebpdemux)

add_library(pixmill_codec canvas.cc codec.cc exif.cc jpeg.cc jpeg_codes.cc jpeg_huffman.cc
                          jpeg_scans.cc png.cc signature.cc tiff.cc tiff_costs.cc
                          tiff_samples.cc webp.cc webp_costs.cc webp_lossless.cc)
target_link_libraries(pixmill_codec PUBLIC pixmill_base
                                    PRIVATE JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::WebP)

# The writers.
target_sources(pixmill_codec PRIVATE encode.cc jpeg_writer.cc png_writer.cc webp_writer.cc)
