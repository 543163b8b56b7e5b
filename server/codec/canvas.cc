#include "server/codec/canvas.h"

#include <algorithm>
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

// Of RGB or RGBA, keeps the first `kept` channels; but of two, the second is alpha.
template <typename Sample>
void Keep(const Sample* in, int channels, int64_t count, int kept, uint8_t* out) {
  for (int64_t i = 0; i < count; ++i, in += channels) {
    for (int c = 0; c < kept; ++c, out += sizeof(Sample)) {
      std::memcpy(out, &in[kept == 2 && c == 1 ? channels - 1 : c], sizeof(Sample));
    }
  }
}

template <typename To, typename From>
void Convert(const From* in, int channels, int64_t count, const Canvas& canvas, uint8_t* out) {
  if (std::is_same_v<To, From> && channels == canvas.channels() && !canvas.blue_first()) {
    std::memcpy(out, in, count * channels * sizeof(To));
  } else if (canvas.stored()) {
    Keep(in, channels, count, canvas.channels(), out);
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

void Canvas::Put(int64_t x, int64_t y, const uint8_t* indices, const Palette& palette,
                 int64_t count) const {
  if (stored()) {
    Put(x, y, indices, 1, count);
    return;
  }
  constexpr int64_t kRun = 256;
  std::array<uint8_t, 4 * kRun> run;
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t length = std::min(kRun, count - first);
    for (int64_t i = 0; i < length; ++i) std::memcpy(&run[4 * i], &palette[indices[first + i]], 4);
    Put(x + first, y, run.data(), 4, length);
  }
}

void Canvas::Fill(uint8_t index, const Palette& palette) const {
  Put(0, 0, &index, palette, 1);
  const int64_t bytes = height * row_bytes();
  for (int64_t done = pixel_bytes(); done < bytes; done *= 2) {
    std::memcpy(pixels + done, pixels, std::min(done, bytes - done));
  }
}

void Canvas::FillBlack(bool clear) const {
  if (clear || !has_alpha()) {
    std::memset(pixels, 0, height * row_bytes());
  } else {
    Fill(0, Palette{{{0, 0, 0, 255}}});
  }
}

}  // namespace pixmill::codec
