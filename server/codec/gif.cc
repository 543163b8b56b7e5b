// GIF, through giflib.
#include <gif_lib.h>

#include <algorithm>
#include <vector>

#include "server/codec/formats.h"
#include "server/codec/like_pillow.h"

namespace pixmill::codec {
namespace {

class Reader {
 public:
  explicit Reader(Bytes file) : rest_(file) {}
  ~Reader() {
    if (gif_ != nullptr) DGifCloseFile(gif_, nullptr);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // Up to the first frame's pixels.
  StatusOr<ImageInfo> ReadHeader() {
    int error = 0;
    gif_ = DGifOpen(this, Read, &error);
    if (gif_ == nullptr) return Failure(error);
    if (!FindFrame()) {
      return ran_out_ || gif_->Error != 0 ? Failure(gif_->Error)
                                          : BadImage("the GIF file has no frame");
    }
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width == 0 || frame.Height == 0) return BadImage("the GIF file has no pixels");
    // The screen grows to hold the frame, as in Pillow and in browsers.
    return ImageInfo{.format = Format::kGif,
                     .width = std::max(gif_->SWidth, frame.Left + frame.Width),
                     .height = std::max(gif_->SHeight, frame.Top + frame.Height),
                     .model = Model::kPalette,
                     .has_alpha = transparent_.has_value(),
                     .stored_channels = 1};
  }

  std::optional<RgbColor> TransparentColor() const {
    if (!transparent_) return std::nullopt;
    const auto color = ReadPalette()[*transparent_];
    return RgbColor{color[0], color[1], color[2]};
  }

  int CountFrames() {
    uint64_t frames = 1;
    while (frames < kMostFrames && SkipBlocks() && FindFrame()) ++frames;
    return FrameCount(frames);
  }

  // Of the first frame. Any code may be one that has giflib clear its table of 4,096 entries.
  int64_t TimeOfCodes() {
    constexpr int64_t kNanosecondsPerClear = 350;
    // The last byte of the frame's header is the bits of an index.
    const int64_t shortest_code = *(rest_.data() - 1) + 1;
    const int64_t before = std::ssize(rest_);
    SkipBlocks();
    return 8 * (before - std::ssize(rest_)) / shortest_code * kNanosecondsPerClear;
  }

  Status ReadPixels(const Canvas& canvas) {
    const GifImageDesc& frame = gif_->Image;
    const Palette palette = ReadPalette();
    // Pillow leaves the background colour unused.
    const uint8_t blank = transparent_.value_or(0);
    if (canvas.lenient || frame.Width < canvas.width || frame.Height < canvas.height) {
      canvas.Fill(blank, palette);
    }
    struct Pass {
      int first;
      int step;
    };
    const auto passes = frame.Interlace ? std::vector<Pass>{{0, 8}, {4, 8}, {2, 4}, {1, 2}}
                                        : std::vector<Pass>{{0, 1}};
    std::vector<uint8_t> row(frame.Width);
    for (const auto [first, step] : passes) {
      for (int y = first; y < frame.Height; y += step) {
        std::ranges::fill(row, blank);
        const bool whole = DGifGetLine(gif_, row.data(), frame.Width) == GIF_OK;
        canvas.Put(frame.Left, frame.Top + y, row.data(), palette, frame.Width);
        if (!whole) return canvas.lenient ? OkStatus() : Failure(gif_->Error);
      }
    }
    return OkStatus();
  }

 private:
  static int Read(GifFileType* gif, GifByteType* out, int size) {
    Reader& self = *static_cast<Reader*>(gif->UserData);
    const Bytes part = Slice(self.rest_, 0, size);
    self.rest_ = self.rest_.subspan(part.size());
    std::ranges::copy(part, out);
    if (std::ssize(part) == size) return size;
    self.ran_out_ = true;
    // Supplies the empty block that ends a frame. If pixels are missing too, giflib then fails.
    if (size == 1) *out = 0;
    return size == 1 ? 1 : 0;
  }

  Status Failure(int error) const {
    if (ran_out_) return BadImage("the GIF file is cut short");
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) return OutOfMemory();
    const char* text = GifErrorString(error);
    return BadImage("the GIF file is damaged", text != nullptr ? StrCat(": ", text) : "");
  }

  // Of an extension or of pixels.
  bool SkipBlocks() {
    for (GifByteType* block = nullptr; DGifGetExtensionNext(gif_, &block) == GIF_OK;) {
      if (block == nullptr) return true;
    }
    return false;
  }

  // Reads up to the next frame's pixels. False if there is none.
  bool FindFrame() {
    while (!ran_out_) {
      GifRecordType record = UNDEFINED_RECORD_TYPE;
      // Stray bytes between records are harmless.
      if (DGifGetRecordType(gif_, &record) != GIF_OK) gif_->Error = 0;
      if (record == TERMINATE_RECORD_TYPE) break;
      if (record == IMAGE_DESC_RECORD_TYPE) return DGifGetImageHeader(gif_) == GIF_OK && !ran_out_;
      if (record == EXTENSION_RECORD_TYPE && !ReadExtension()) break;
    }
    return false;
  }

  bool ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;
    if (DGifGetExtension(gif_, &code, &block) != GIF_OK) return false;
    if (block == nullptr) return true;
    // Its length, flags, a delay of two bytes, and the index.
    if (code == GRAPHICS_EXT_FUNC_CODE && block[0] >= 4 && block[1] % 2 == 1) {
      transparent_ = block[4];
    }
    return SkipBlocks();
  }

  // A file without one is grey.
  Palette ReadPalette() const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    Palette palette;
    for (int i = 0; i < std::ssize(palette); ++i) {
      const auto grey = static_cast<uint8_t>(map == nullptr ? i : 0);
      const GifColorType color =
          map != nullptr && i < map->ColorCount ? map->Colors[i] : GifColorType{grey, grey, grey};
      palette[i] = {color.Red, color.Green, color.Blue, 255};
    }
    if (transparent_) palette[*transparent_][3] = 0;
    return palette;
  }

  Bytes rest_;
  bool ran_out_ = false;
  GifFileType* gif_ = nullptr;
  std::optional<uint8_t> transparent_;
};

}  // namespace

StatusOr<ImageInfo> ReadGifInfo(Bytes file) { return Reader(file).ReadHeader(); }

StatusOr<Metadata> ReadGifMetadata(Bytes file) {
  Reader reader(file);
  RETURN_IF_ERROR(reader.ReadHeader().status());
  return Metadata{.frames = reader.CountFrames()};
}

std::optional<RgbColor> GifTransparentColor(Bytes file) {
  Reader reader(file);
  return reader.ReadHeader().ok() ? reader.TransparentColor() : std::nullopt;
}

StatusOr<Cost> DecodeGifCost(Bytes file, const Canvas& canvas) {
  Reader reader(file);
  RETURN_IF_ERROR(reader.ReadHeader().status());
  return Cost{15 * canvas.width * canvas.height + reader.TimeOfCodes() + 5 * std::ssize(file),
              (32 << 10) + canvas.width};
}

Status DecodeGif(Bytes file, const Canvas& canvas) {
  Reader reader(file);
  ASSIGN_OR_RETURN(const ImageInfo info, reader.ReadHeader());
  RETURN_IF_ERROR(CheckSize(canvas, info.width, info.height));
  return reader.ReadPixels(canvas);
}

}  // namespace pixmill::codec
