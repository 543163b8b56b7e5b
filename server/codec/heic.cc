// HEIC, through libheif. It turns and crops the image itself, so the orientation is always 1, as
// with pillow-heif.
#include <libheif/heif.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "server/codec/heif_boxes.h"
#include "server/codec/shared_library.h"

namespace pixmill::codec {
namespace {

// Debian's links the x265 encoder, which is under the GPL, so it is not shipped.
struct Libheif : SharedLibrary {
  Libheif() : SharedLibrary("HEIC", "libheif.so.1", "libheif1") {}

  PIXMILL_IMPORT(heif_init);
  PIXMILL_IMPORT(heif_have_decoder_for_format);
  PIXMILL_IMPORT(heif_context_alloc);
  PIXMILL_IMPORT(heif_context_free);
  PIXMILL_IMPORT(heif_context_set_max_decoding_threads);
  PIXMILL_IMPORT(heif_context_read_from_memory_without_copy);
  PIXMILL_IMPORT(heif_context_get_number_of_top_level_images);
  PIXMILL_IMPORT(heif_context_get_primary_image_handle);
  PIXMILL_IMPORT(heif_image_handle_release);
  PIXMILL_IMPORT(heif_image_handle_get_width);
  PIXMILL_IMPORT(heif_image_handle_get_height);
  PIXMILL_IMPORT(heif_image_handle_has_alpha_channel);
  PIXMILL_IMPORT(heif_image_handle_is_premultiplied_alpha);
  PIXMILL_IMPORT(heif_image_handle_get_luma_bits_per_pixel);
  PIXMILL_IMPORT(heif_image_handle_get_raw_color_profile_size);
  PIXMILL_IMPORT(heif_image_handle_get_raw_color_profile);
  PIXMILL_IMPORT(heif_image_handle_get_nclx_color_profile);
  PIXMILL_IMPORT(heif_nclx_color_profile_free);
  PIXMILL_IMPORT(heif_image_handle_get_list_of_metadata_block_IDs);
  PIXMILL_IMPORT(heif_image_handle_get_metadata_content_type);
  PIXMILL_IMPORT(heif_image_handle_get_metadata_size);
  PIXMILL_IMPORT(heif_image_handle_get_metadata);
  PIXMILL_IMPORT(heif_decode_image);
  PIXMILL_IMPORT(heif_image_release);
  PIXMILL_IMPORT(heif_image_get_width);
  PIXMILL_IMPORT(heif_image_get_height);
  PIXMILL_IMPORT(heif_image_get_bits_per_pixel_range);
  PIXMILL_IMPORT(heif_image_get_plane_readonly);
};

struct Plane {
  const uint8_t* rows = nullptr;
  int stride = 0;
  int depth = 0;

  // With `bits` bits. To fewer, the low ones are dropped, as libheif does.
  uint32_t At(int64_t x, int64_t y, int bits) const {
    const uint8_t* row = rows + y * stride;
    uint16_t value = row[x];
    if (depth > 8) std::memcpy(&value, row + 2 * x, sizeof(value));
    if (bits <= depth) return value >> (depth - bits);
    const uint32_t highest = (1U << depth) - 1;
    return (value * ((1U << bits) - 1) + highest / 2) / highest;
  }
};

template <typename Sample>
void PutPlanes(const std::vector<Plane>& planes, int bits, bool premultiplied,
               const Canvas& canvas) {
  const int channels = static_cast<int>(planes.size());
  const uint32_t highest = (1U << bits) - 1;
  std::vector<Sample> row(canvas.width * channels);
  for (int64_t y = 0; y < canvas.height; ++y) {
    for (int c = 0; c < channels; ++c) {
      const Plane plane = planes[c];
      for (int64_t x = 0; x < canvas.width; ++x) row[x * channels + c] = plane.At(x, y, bits);
    }
    for (size_t i = 0; premultiplied && i < row.size(); ++i) {
      const uint32_t alpha = row[i | 3];
      if (i % 4 != 3 && alpha != 0) row[i] = std::min(row[i] * highest / alpha, highest);
    }
    canvas.Put(0, y, row.data(), channels, canvas.width);
  }
}

class Reader {
 public:
  explicit Reader(Bytes file) : file_(file) {}
  ~Reader() {
    if (handle_ != nullptr) library_.heif_image_handle_release(handle_);
    if (context_ != nullptr) library_.heif_context_free(context_);
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  StatusOr<ImageInfo> ReadHeader() {
    RETURN_IF_ERROR(StartLibrary());
    ASSIGN_OR_RETURN(boxes_, HeifBoxes::Read(file_, Format::kHeic));
    ASSIGN_OR_RETURN(load_, boxes_->Load());
    copy_ = boxes_->WithPlainReferences();
    const Bytes file = copy_.empty() ? file_ : copy_;
    context_ = library_.heif_context_alloc();
    library_.heif_context_set_max_decoding_threads(context_, 0);
    RETURN_IF_ERROR(Check(library_.heif_context_read_from_memory_without_copy(
        context_, file.data(), file.size(), nullptr)));
    RETURN_IF_ERROR(Check(library_.heif_context_get_primary_image_handle(context_, &handle_)));
    const bool has_alpha = library_.heif_image_handle_has_alpha_channel(handle_) != 0;
    const int depth = library_.heif_image_handle_get_luma_bits_per_pixel(handle_);
    info_ = {.format = Format::kHeic,
             .width = library_.heif_image_handle_get_width(handle_),
             .height = library_.heif_image_handle_get_height(handle_),
             .has_alpha = has_alpha,
             .depth = depth,
             .stored_channels = has_alpha ? 4 : 3,
             .stored_dtype = depth > 8 ? DataType::kUint16 : DataType::kUint8};
    if (info_.width < 1 || info_.height < 1 || depth < 8 || depth > 16) {
      return boxes_->Failure("it lacks its size or its depth");
    }
    return info_;
  }

  Metadata ReadMetadata() const {
    Metadata metadata{
        .frames = FrameCount(library_.heif_context_get_number_of_top_level_images(context_))};
    metadata.profile.resize(library_.heif_image_handle_get_raw_color_profile_size(handle_));
    if (!metadata.profile.empty()) {
      library_.heif_image_handle_get_raw_color_profile(handle_, metadata.profile.data());
    }
    heif_color_profile_nclx* nclx = nullptr;
    if (library_.heif_image_handle_get_nclx_color_profile(handle_, &nclx).code == heif_error_Ok) {
      metadata.nclx = NclxOf(nclx->color_primaries, nclx->transfer_characteristics);
      library_.heif_nclx_color_profile_free(nclx);
    }
    // It starts with how much to skip.
    const std::vector<uint8_t> exif = Block("Exif", "");
    metadata.exif = CopyOf(BareExif(Slice(exif, 4 + BigEndianAt(exif, 0, 4))));
    metadata.xmp = Block("mime", "application/rdf+xml");
    return metadata;
  }

  // libheif decodes one part at a time, and copies the image for each step of conversion.
  Cost CostOf(const Canvas& canvas) const {
    const int64_t pixels = canvas.width * canvas.height;
    const int64_t pixel_bytes = int64_t{info_.stored_channels} * SizeOf(info_.stored_dtype);
    const int64_t whole = std::max({pixels, load_.composed_pixels, load_.largest_picture});
    // Three planes of two bytes, and what the decoder notes about each block.
    constexpr int64_t kCodedPixelBytes = 8;
    constexpr int64_t kDecoderBytes = 2 << 20;
    return {40 * load_.coded_pixels + 150 * load_.coded_bytes + 30 * whole + 500'000 * load_.parts,
            HeifHeaderBytes(file_) + kDecoderBytes + kCodedPixelBytes * load_.most_coded_pixels +
                (2 * pixel_bytes + 1) * whole};
  }

  // In planes, which spares libheif a copy.
  Status ReadPixels(const Canvas& canvas) const {
    heif_image* decoded = nullptr;
    RETURN_IF_ERROR(Check(library_.heif_decode_image(handle_, &decoded, heif_colorspace_RGB,
                                                     heif_chroma_444, nullptr)));
    const std::unique_ptr<heif_image, decltype(&heif_image_release)> image(
        decoded, library_.heif_image_release);
    std::vector<Plane> planes;
    for (const heif_channel channel :
         {heif_channel_R, heif_channel_G, heif_channel_B, heif_channel_Alpha}) {
      if (std::ssize(planes) == info_.stored_channels) break;
      RETURN_IF_ERROR(CheckSize(canvas, library_.heif_image_get_width(decoded, channel),
                                library_.heif_image_get_height(decoded, channel)));
      Plane& plane = planes.emplace_back();
      plane.rows = library_.heif_image_get_plane_readonly(decoded, channel, &plane.stride);
      plane.depth = library_.heif_image_get_bits_per_pixel_range(decoded, channel);
      if (plane.depth < 8 || plane.depth > 16) return boxes_->Failure("its depth is unusual");
    }
    const bool premultiplied = info_.has_alpha && !canvas.stored() &&
                               library_.heif_image_handle_is_premultiplied_alpha(handle_) != 0;
    const int own_depth = 8 * SizeOf(canvas.dtype);
    (own_depth == 8 ? PutPlanes<uint8_t>
                    : PutPlanes<uint16_t>)(planes, canvas.stored() ? info_.depth : own_depth,
                                           premultiplied, canvas);
    return OkStatus();
  }

 private:
  Status StartLibrary() const {
    if (!library_.status().ok()) return BadImage(library_.status().message());
    [[maybe_unused]] static const heif_error kOnce = library_.heif_init(nullptr);
    if (library_.heif_have_decoder_for_format(heif_compression_HEVC) != 0) return OkStatus();
    return BadImage(
        "HEIC needs a decoder that the daemon's libheif lacks; install the package "
        "libheif-plugin-libde265 there, and restart the daemon");
  }

  Status Check(const heif_error& error) const {
    return error.code == heif_error_Ok ? OkStatus() : boxes_->Failure(error.message);
  }

  // The first of its kind, or nothing.
  std::vector<uint8_t> Block(const char* type, std::string_view content_type) const {
    std::array<heif_item_id, 16> ids{};
    const int count = library_.heif_image_handle_get_list_of_metadata_block_IDs(
        handle_, type, ids.data(), ids.size());
    for (const heif_item_id id : std::span(ids).first(count)) {
      if (library_.heif_image_handle_get_metadata_content_type(handle_, id) != content_type)
        continue;
      std::vector<uint8_t> block(library_.heif_image_handle_get_metadata_size(handle_, id));
      if (!block.empty()) library_.heif_image_handle_get_metadata(handle_, id, block.data());
      return block;
    }
    return {};
  }

  Bytes file_;
  Libheif library_;
  std::optional<HeifBoxes> boxes_;
  HeifLoad load_;
  std::vector<uint8_t> copy_;
  ImageInfo info_;
  heif_context* context_ = nullptr;
  heif_image_handle* handle_ = nullptr;
};

// libheif lets some of its own exceptions out.
template <typename Use>
auto WithHeader(Bytes file, const Use& use) -> decltype(use(Reader(file), ImageInfo())) try {
  Reader reader(file);
  ASSIGN_OR_RETURN(const ImageInfo info, reader.ReadHeader());
  return use(reader, info);
} catch (const std::logic_error&) {
  return BadImage("the HEIC file is damaged");
}

}  // namespace

StatusOr<ImageInfo> ReadHeicInfo(Bytes file) {
  return WithHeader(file,
                    [](const Reader&, const ImageInfo& info) { return StatusOr<ImageInfo>(info); });
}

StatusOr<Metadata> ReadHeicMetadata(Bytes file) {
  return WithHeader(file, [](const Reader& reader, const ImageInfo&) {
    return StatusOr<Metadata>(reader.ReadMetadata());
  });
}

StatusOr<Cost> DecodeHeicCost(Bytes file, const Canvas& canvas) {
  return WithHeader(file, [&](const Reader& reader, const ImageInfo&) {
    return StatusOr<Cost>(reader.CostOf(canvas));
  });
}

Status DecodeHeic(Bytes file, const Canvas& canvas) {
  return WithHeader(
      file, [&](const Reader& reader, const ImageInfo&) { return reader.ReadPixels(canvas); });
}

}  // namespace pixmill::codec
