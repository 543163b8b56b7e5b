// Writes JPEG, through libjpeg-turbo.
#include <algorithm>
#include <array>
#include <vector>

#include "server/codec/libjpeg.h"
#include "server/codec/writers.h"

namespace pixmill::codec {
namespace {

class Writer {
 public:
  Writer() {
    jpeg_.err = &errors_;
    jpeg_.client_data = this;
    destination_.init_destination = [](j_compress_ptr jpeg) { Flush(jpeg, 0); };
    destination_.empty_output_buffer = [](j_compress_ptr jpeg) -> boolean {
      Flush(jpeg, kBufferBytes);
      return TRUE;
    };
    destination_.term_destination = [](j_compress_ptr jpeg) {
      Flush(jpeg, kBufferBytes - jpeg->dest->free_in_buffer);
    };
  }
  ~Writer() { jpeg_destroy_compress(&jpeg_); }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  StatusOr<std::vector<uint8_t>> Write(const Picture& picture, const Encoding& encoding) {
    constexpr std::string_view kExifPrefix("Exif\0\0", 6);
    std::vector<uint8_t> exif(kExifPrefix.size() + encoding.exif.size());
    std::ranges::copy(encoding.exif, std::ranges::copy(kExifPrefix, exif.begin()).out);
    const bool written = CatchJump(errors_.landing, [&] {
      Start(picture, encoding);
      if (!encoding.exif.empty()) {
        jpeg_write_marker(&jpeg_, JPEG_APP0 + 1, exif.data(), exif.size());
      }
      if (!picture.profile.empty()) {
        jpeg_write_icc_profile(&jpeg_, picture.profile.data(), picture.profile.size());
      }
      if (picture.pixels == nullptr) {
        jpeg_write_scanlines(&jpeg_, nullptr, 0);  // Writes the rest of the header.
        return destination_.term_destination(&jpeg_);
      }
      for (int64_t y = 0; y < picture.height; ++y) {
        auto* row = const_cast<uint8_t*>(picture.pixels + y * picture.row_bytes());
        jpeg_write_scanlines(&jpeg_, &row, 1);
      }
      jpeg_finish_compress(&jpeg_);
    });
    if (written) return std::move(file_);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) return OutOfMemory();
    return absl::InternalError(StrCat("cannot encode a JPEG file: ", errors_.message.data()));
  }

 private:
  static constexpr size_t kBufferBytes = 16384;

  void Start(const Picture& picture, const Encoding& encoding) {
    jpeg_create_compress(&jpeg_);
    jpeg_.dest = &destination_;
    jpeg_.image_width = picture.width;
    jpeg_.image_height = picture.height;
    jpeg_.input_components = picture.channels;
    jpeg_.in_color_space = picture.channels == 1   ? JCS_GRAYSCALE
                           : picture.channels == 3 ? JCS_RGB
                                                   : JCS_EXT_RGBX;
    jpeg_set_defaults(&jpeg_);
    jpeg_set_quality(&jpeg_, encoding.quality, TRUE);
    if (encoding.subsampling == Subsampling::k444) jpeg_.comp_info[0].h_samp_factor = 1;
    if (encoding.subsampling != Subsampling::k420) jpeg_.comp_info[0].v_samp_factor = 1;
    jpeg_.optimize_coding = encoding.optimize ? TRUE : FALSE;
    if (encoding.progressive) jpeg_simple_progression(&jpeg_);
    jpeg_start_compress(&jpeg_, TRUE);
  }

  static void Flush(j_compress_ptr jpeg, size_t size) {
    Writer& self = *static_cast<Writer*>(jpeg->client_data);
    if (!TryAppend(self.file_, {self.buffer_.data(), size})) ERREXIT1(jpeg, JERR_OUT_OF_MEMORY, 0);
    jpeg->dest->next_output_byte = self.buffer_.data();
    jpeg->dest->free_in_buffer = kBufferBytes;
  }

  JpegErrors errors_;
  jpeg_destination_mgr destination_{};
  jpeg_compress_struct jpeg_{};
  std::array<uint8_t, kBufferBytes> buffer_{};
  std::vector<uint8_t> file_;
};

}  // namespace

int64_t MostJpegBytesPerBlock(int quality) { return quality <= 75 ? 48 : quality <= 90 ? 64 : 128; }

Cost EncodeJpegCost(const Picture& picture, const Encoding& encoding) {
  const int64_t width = RoundUp(picture.width, 16);
  const int64_t pixels = width * RoundUp(picture.height, 16);
  const int64_t chroma = encoding.subsampling == Subsampling::k420   ? pixels / 2
                         : encoding.subsampling == Subsampling::k422 ? pixels
                                                                     : 2 * pixels;
  const int64_t samples = picture.channels == 1 ? pixels : pixels + chroma;
  const int64_t file = samples / DCTSIZE2 * MostJpegBytesPerBlock(encoding.quality);
  const Cost one_pass{samples * 4, (64 << 10) + 48 * width + kGrowth * file};
  if (!encoding.progressive && !encoding.optimize) return one_pass;
  // Further passes need all the coefficients.
  return one_pass + Cost{samples * (encoding.progressive ? 40 : 8), samples * 2};
}

StatusOr<std::vector<uint8_t>> EncodeJpeg(const Picture& picture, const Encoding& encoding) {
  return Writer().Write(picture, encoding);
}

}  // namespace pixmill::codec
