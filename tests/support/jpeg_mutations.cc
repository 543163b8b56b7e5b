#include "tests/support/jpeg_mutations.h"

#include <algorithm>
#include <array>

#include "server/codec/baseline_jpeg.h"
#include "server/codec/codec.h"

namespace pixmill::test {
namespace {

void Mutate(samples::File& file, int64_t at, std::mt19937& random) {
  const auto byte = static_cast<uint8_t>(random());
  const auto place = file.begin() + at;
  const auto run = std::min<int64_t>(byte % 40 + 1, file.end() - place);
  const std::array<uint8_t, 6> after_ff = {0, 0xff, 0xd0, 0xd1, 0xd9, byte};
  switch (random() % 10) {
    case 0:
      file.erase(place, place + run);
      break;
    case 1:
      file.insert(place, {0xff, after_ff[random() % after_ff.size()]});
      break;
    case 2:
      std::fill_n(place, run, byte % 2 == 0 ? 0 : byte);
      break;
    case 3:
      file.resize(at);
      file.resize(at + (byte % 2 == 0 ? 0 : 2000));
      break;
    case 4:
      *place = byte;
      break;
    default:
      *place ^= 1 << byte % 8;
  }
}

}  // namespace

samples::File Mutated(samples::File file, std::mt19937& random) {
  const codec::BaselineJpeg jpeg = codec::ReadBaselineJpeg(file).value();
  const samples::File original = file;
  const int64_t first = random() % 4 == 0 ? 2 : jpeg.scan_start;
  for (uint32_t left = 1 + random() % 2; left > 0 && std::ssize(file) > first; --left) {
    Mutate(file, first + static_cast<int64_t>(random() % (file.size() - first)), random);
  }
  const StatusOr<codec::ImageInfo> info = codec::ReadInfo(file);
  const bool resized = info.ok() && (info->width != jpeg.width || info->height != jpeg.height);
  return resized ? Mutated(original, random) : file;
}

}  // namespace pixmill::test
