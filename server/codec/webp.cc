// WebP, through libwebp.
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "server/codec/formats.h"

namespace pixmill::codec {
namespace {

using Demuxer = std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)>;

Status CutShort() { return BadImage("the WebP file is cut short"); }

StatusOr<Demuxer> Open(Bytes file) {
  const WebPData data{file.data(), file.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
  Demuxer demuxer(WebPDemuxPartial(&data, &state), WebPDemuxDelete);
  if (state == WEBP_DEMUX_PARSE_ERROR) return BadImage("the WebP file's header is damaged");
  if (demuxer == nullptr || state != WEBP_DEMUX_DONE) return CutShort();
  return demuxer;
}

int64_t WidthOf(const Demuxer& file) { return WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH); }
int64_t HeightOf(const Demuxer& file) { return WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT); }

// Its bytes are the file's.
StatusOr<WebPIterator> FirstFrame(const Demuxer& file) {
  WebPIterator iterator;
  if (WebPDemuxGetFrame(file.get(), 1, &iterator) == 0) {
    return BadImage("the WebP file has no frame");
  }
  const WebPIterator frame = iterator;
  WebPDemuxReleaseIterator(&iterator);
  return frame;
}

// Empty if there is none.
Bytes ChunkOf(const Demuxer& file, const char* type) {
  WebPChunkIterator iterator;
  if (WebPDemuxGetChunk(file.get(), type, 1, &iterator) == 0) return {};
  const Bytes chunk(iterator.chunk.bytes, iterator.chunk.size);
  WebPDemuxReleaseChunkIterator(&iterator);
  return chunk;
}

bool SuitsLibwebp(const Canvas& canvas) {
  return canvas.dtype == DataType::kUint8 && canvas.color != Color::kGray && !canvas.stored();
}

// Onto a canvas that SuitsLibwebp().
Status DecodeFrame(const WebPIterator& frame, const Canvas& canvas) {
  if (frame.x_offset + frame.width > canvas.width ||
      frame.y_offset + frame.height > canvas.height) {
    return BadImage("the WebP file's first frame lies outside its canvas");
  }
  // An animation starts from transparent black, and its first frame need not cover that.
  if (frame.width != canvas.width || frame.height != canvas.height) {
    std::memset(canvas.pixels, 0, canvas.height * canvas.row_bytes());
  }
  WebPDecoderConfig config;
  if (WebPInitDecoderConfig(&config) == 0) return absl::InternalError("libwebp is incompatible");
  if (canvas.has_alpha()) {
    config.output.colorspace = canvas.blue_first() ? MODE_BGRA : MODE_RGBA;
  } else {
    config.output.colorspace = canvas.blue_first() ? MODE_BGR : MODE_RGB;
  }
  config.output.is_external_memory = 1;
  WebPRGBABuffer& buffer = config.output.u.RGBA;
  buffer.rgba = canvas.At(frame.x_offset, frame.y_offset);
  buffer.stride = static_cast<int>(canvas.row_bytes());
  buffer.size = canvas.At(0, canvas.height) - buffer.rgba;
  const VP8StatusCode code = WebPDecode(frame.fragment.bytes, frame.fragment.size, &config);
  if (code == VP8_STATUS_OUT_OF_MEMORY) return OutOfMemory();
  if (code != VP8_STATUS_OK || config.output.width != frame.width ||
      config.output.height != frame.height) {
    return BadImage("the WebP file's pixels are damaged");
  }
  return OkStatus();
}

}  // namespace

StatusOr<ImageInfo> ReadWebpInfo(Bytes file) {
  ASSIGN_OR_RETURN(const Demuxer demuxer, Open(file));
  const bool has_alpha = (WebPDemuxGetI(demuxer.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG) != 0;
  return ImageInfo{.format = Format::kWebp,
                   .width = WidthOf(demuxer),
                   .height = HeightOf(demuxer),
                   .orientation = OrientationIn(ChunkOf(demuxer, "EXIF"), ChunkOf(demuxer, "XMP ")),
                   .has_alpha = has_alpha,
                   .stored_channels = has_alpha ? 4 : 3};
}

StatusOr<Metadata> ReadWebpMetadata(Bytes file) {
  ASSIGN_OR_RETURN(const Demuxer demuxer, Open(file));
  return Metadata{.profile = CopyOf(ChunkOf(demuxer, "ICCP")),
                  .exif = CopyOf(BareExif(ChunkOf(demuxer, "EXIF"))),
                  .xmp = CopyOf(ChunkOf(demuxer, "XMP ")),
                  .frames = FrameCount(WebPDemuxGetI(demuxer.get(), WEBP_FF_FRAME_COUNT))};
}

StatusOr<Cost> DecodeWebpCost(Bytes file, const Canvas& canvas) {
  ASSIGN_OR_RETURN(const Demuxer demuxer, Open(file));
  ASSIGN_OR_RETURN(const WebPIterator frame, FirstFrame(demuxer));
  const int64_t pixels = canvas.width * canvas.height;
  return LibwebpCost({frame.fragment.bytes, frame.fragment.size}, frame.width, frame.height) +
         Cost{2 * pixels, WebpHeaderBytes(file) + (SuitsLibwebp(canvas) ? 0 : 4 * pixels)};
}

Status DecodeWebp(Bytes file, const Canvas& canvas) {
  ASSIGN_OR_RETURN(const Demuxer demuxer, Open(file));
  RETURN_IF_ERROR(CheckSize(canvas, WidthOf(demuxer), HeightOf(demuxer)));
  ASSIGN_OR_RETURN(const WebPIterator frame, FirstFrame(demuxer));
  if (SuitsLibwebp(canvas)) return DecodeFrame(frame, canvas);
  const int64_t count = canvas.width * canvas.height;
  std::vector<uint8_t> rgba(count * 4);
  RETURN_IF_ERROR(DecodeFrame(frame, {rgba.data(), canvas.width, canvas.height, Color::kRgba}));
  canvas.Put(0, 0, rgba.data(), 4, count);
  return OkStatus();
}

}  // namespace pixmill::codec
