#pragma once

#include <avif/avif.h>

#include "server/codec/shared_library.h"

namespace pixmill::codec {

// Check status() before any call.
struct Libavif : SharedLibrary {
  // Its structs change with its major version, so only the headers' own will do.
  Libavif()
      : SharedLibrary("AVIF", AVIF_VERSION_MAJOR == 0 ? "libavif.so.15" : "libavif.so.16",
                      AVIF_VERSION_MAJOR == 0 ? "libavif15" : "libavif16") {}

  PIXMILL_IMPORT(avifResultToString);
  PIXMILL_IMPORT(avifRGBImageSetDefaults);
  PIXMILL_IMPORT(avifImageYUVToRGB);
  PIXMILL_IMPORT(avifDecoderCreate);
  PIXMILL_IMPORT(avifDecoderDestroy);
  PIXMILL_IMPORT(avifDecoderSetIOMemory);
  PIXMILL_IMPORT(avifDecoderParse);
  PIXMILL_IMPORT(avifDecoderNextImage);
};

}  // namespace pixmill::codec
