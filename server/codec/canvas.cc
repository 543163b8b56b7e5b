#include "server/codec/canvas.h"

#include <array>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

namespace pixmill::codec {
namespace {

template <typename To, typename From>
To Rescale(From value) {
  if constexpr (sizeof(To) > sizeof(From)) return static_cast<To>(value * 257);
  if constexpr (sizeof(To) < sizeof(From)) return static_cast<To>((value + 128) / 257);
  return static_cast<To>(value);
}

// In Pillow's fixed point, which is too coarse for 16 bits.
uint8_t Luma(uint8_t red, uint8_t green, uint8_t blue) {
  return static_cast<uint8_t>((19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16);
}

uint16_t Luma(uint16_t red, uint16_t green, uint16_t blue) {
  return static_cast<uint16_t>((299 * red + 587 * green + 114 * blue + 500) / 1000);
}

template <typename To, int kOutChannels, typename From>
void Convert(const From* in, int channels, int64_t count, bool blue_first, uint8_t* out) {
  using Wider = std::conditional_t<(sizeof(To) > sizeof(From)), To, From>;
  int red = 0;
  const int green = channels >= 3 ? 1 : 0;
  int blue = channels >= 3 ? 2 : 0;
  if (blue_first) std::swap(red, blue);
  const bool has_alpha = channels % 2 == 0;
  for (int64_t i = 0; i < count; ++i, in += channels) {
    std::array<To, 4> pixel{};
    if constexpr (kOutChannels == 1) {
      pixel[0] = Rescale<To>(
          Luma(Rescale<Wider>(in[red]), Rescale<Wider>(in[green]), Rescale<Wider>(in[blue])));
    } else {
      pixel = {Rescale<To>(in[red]), Rescale<To>(in[green]), Rescale<To>(in[blue]),
               has_alpha ? Rescale<To>(in[channels - 1]) : std::numeric_limits<To>::max()};
    }
    for (int c = 0; c < kOutChannels; ++c, out += sizeof(To)) {
      std::memcpy(out, &pixel[c], sizeof(To));
    }
  }
}

template <typename To, typename From>
void Convert(const From* in, int channels, int64_t count, const Canvas& canvas, uint8_t* out) {
  if (std::is_same_v<To, From> && channels == ChannelsOf(canvas.color) && !canvas.blue_first()) {
    std::memcpy(out, in, count * channels * sizeof(To));
  } else if (canvas.color == Color::kGray) {
    Convert<To, 1>(in, channels, count, false, out);
  } else if (canvas.has_alpha()) {
    Convert<To, 4>(in, channels, count, canvas.blue_first(), out);
  } else {
    Convert<To, 3>(in, channels, count, canvas.blue_first(), out);
  }
}

}  // namespace

void Canvas::Put(int64_t x, int64_t y, const uint8_t* source, int channels, int64_t count) const {
  if (dtype == DataType::kUint8) {
    Convert<uint8_t>(source, channels, count, *this, At(x, y));
  } else {
    Convert<uint16_t>(source, channels, count, *this, At(x, y));
  }
}

void Canvas::Put(int64_t x, int64_t y, const uint16_t* source, int channels, int64_t count) const {
  if (dtype == DataType::kUint8) {
    Convert<uint8_t>(source, channels, count, *this, At(x, y));
  } else {
    Convert<uint16_t>(source, channels, count, *this, At(x, y));
  }
}

}  // namespace pixmill::codec
