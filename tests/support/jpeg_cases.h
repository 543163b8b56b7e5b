// Cases that hold the device's JPEG decoder to the host's.
#pragma once

#include "server/codec/codec.h"
#include "tests/support/op_tester.h"
#include "tests/support/sample_images.h"

namespace pixmill::test {

Array FileOf(const samples::File& file);
// EXIF says which side of the upright image the stored first row and first column are.
Array Upright(const Array& stored, int orientation);

// One Decode, which must give the host decoder's pixels, or its error.
Case DecodeCase(const samples::File& file, codec::Color color = codec::Color::kRgb,
                DataType dtype = kU8);

// The same, followed by steps that read only this window and give it as it is.
Case WindowCase(const Case& whole, const Rectangle& window);

// Values for the knobs of the Huffman decoder.
Tuning JpegForm(int words, int group, int link_group);

}  // namespace pixmill::test
