// Decode's JPEG decoder on the device. docs/jpeg.md describes it.
#pragma once

#include "server/codec/baseline_jpeg.h"
#include "server/codec/codec.h"
#include "server/plan/builder.h"

namespace pixmill {

// What makes a stored image upright: the mirrors, and then the swap of rows and columns.
struct Turn {
  explicit Turn(int exif_orientation)
      : mirror_x(exif_orientation == 2 || exif_orientation == 3 || exif_orientation >= 7),
        mirror_y(exif_orientation == 3 || exif_orientation == 4 || exif_orientation == 6 ||
                 exif_orientation == 7),
        sideways(exif_orientation >= 5) {}

  bool mirror_x;
  bool mirror_y;
  bool sideways;
};

bool SuitsDevice(const codec::BaselineJpeg& jpeg);
// Offer::effort.
int64_t EffortOf(const codec::BaselineJpeg& jpeg);

// Fills the target with its window of the upright image. The launches are the same for every file
// that suits.
void RecordJpeg(PlanBuilder& builder, const codec::BaselineJpeg& jpeg, codec::Color color,
                const Turn& turn, const DecodeTarget& target);

}  // namespace pixmill
