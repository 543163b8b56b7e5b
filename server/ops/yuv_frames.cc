#include "server/ops/yuv_frames.h"

#include <algorithm>

#include "server/base/checked.h"
#include "server/ops/image.h"

namespace pixmill {
namespace {

using YuvStep = v1::ConvertColor;

int64_t ChromaRowBytes(const YuvFrame& frame) {
  return CeilDiv(frame.width, 2) * frame.chroma_step;
}

// The Y plane has `luma_rows`, of which the picture takes the first `height`.
YuvFrame LayOutPlanes(YuvStep::Color kind, YuvFrame frame, int64_t luma_rows) {
  const bool interleaved = kind == YuvStep::NV12;
  frame.chroma_step = interleaved ? 2 : 1;
  if (frame.pitch == 0) frame.pitch = frame.width;
  if (frame.chroma_pitch == 0) {
    frame.chroma_pitch =
        interleaved ? std::max(frame.pitch, ChromaRowBytes(frame)) : CeilDiv(frame.pitch, 2);
  }
  const int64_t plane = SaturatingMultiply(frame.chroma_pitch, CeilDiv(luma_rows, 2));
  frame.u_offset = SaturatingMultiply(frame.pitch, luma_rows);
  frame.v_offset = SaturatingAdd(frame.u_offset, interleaved ? 1 : plane);
  frame.bytes = SaturatingAdd(interleaved ? frame.u_offset : frame.v_offset, plane);
  return frame;
}

Status CheckPitches(const YuvFrame& frame) {
  if (frame.pitch < frame.width) {
    return BadRequest("pitch ", frame.pitch, " is under the width, ", frame.width);
  }
  if (frame.chroma_pitch >= ChromaRowBytes(frame)) return OkStatus();
  return BadRequest("chroma_pitch ", frame.chroma_pitch, " is under the ", ChromaRowBytes(frame),
                    " bytes of a row of chroma");
}

// Bytes that only the step's fields give a shape. No frame in rows has just one.
bool AreFlatFrames(const TensorDesc& frames) {
  return frames.rank() == 1 || ImageShape(frames.shape).height == 1;
}

// `stride` is that of the rows, or 0 if they are dense.
YuvFrame SourceFrame(const YuvStep& color, const TensorDesc& frames, int64_t stride = 0) {
  YuvFrame frame{color.width(), color.height(), color.pitch(), color.chroma_pitch()};
  if (AreFlatFrames(frames)) return LayOutPlanes(color.source(), frame, frame.height);
  const ImageShape rows(frames.shape);
  const int64_t luma_rows = rows.height * 2 / 3;
  if (frame.width == 0) frame.width = rows.width;
  if (frame.height == 0) frame.height = luma_rows;
  frame.pitch = stride > 0 ? stride : rows.width;
  return LayOutPlanes(color.source(), frame, luma_rows);
}

Status CheckFlatFrames(const YuvStep& color, const TensorDesc& frames, const YuvFrame& frame) {
  if (frame.width == 0 || frame.height == 0) {
    return BadRequest("source ", YuvStep::Color_Name(color.source()), ": the flat frame ",
                      ToString(frames), " needs width and height");
  }
  const int64_t bytes = frames.rank() == 1 ? frames.shape[0] : ImageShape(frames.shape).width;
  if (bytes == frame.bytes) return OkStatus();
  return BadRequest("source ", YuvStep::Color_Name(color.source()), " of ", frame.width, "x",
                    frame.height, ", with pitch ", frame.pitch, " and chroma_pitch ",
                    frame.chroma_pitch, ", has ", frame.bytes, " bytes, not ", bytes);
}

Status CheckFramesInRows(const YuvStep& color, const TensorDesc& frames, const YuvFrame& frame) {
  const ImageShape rows(frames.shape);
  if (rows.height % 3 == 1) {
    return BadRequest("source ", YuvStep::Color_Name(color.source()),
                      " has H + ceil(H / 2) rows, which cannot be ", rows.height);
  }
  if (color.pitch() != 0 && color.pitch() != rows.width) {
    return BadRequest("pitch is ", color.pitch(), ", but the frame's rows have ", rows.width,
                      " bytes");
  }
  if (frame.width <= rows.width && frame.height <= rows.height * 2 / 3) return OkStatus();
  return BadRequest("width ", frame.width, " and height ", frame.height,
                    " do not fit the frame, whose Y plane is ", rows.width, "x",
                    rows.height * 2 / 3);
}

Shape PicturesShape(const TensorDesc& frames, const YuvFrame& frame) {
  if (frames.rank() == 4) return {frames.shape[0], frame.height, frame.width, 1};
  return {frame.height, frame.width, 1};
}

View LumaView(View view, const TensorDesc& frames, const YuvFrame& frame) {
  view.shape = PicturesShape(frames, frame);
  view.strides =
      frames.rank() == 4 ? Shape{view.strides[0], frame.pitch, 1, 1} : Shape{frame.pitch, 1, 1};
  return view;
}

// The stride of frames that the client sent without the ends of their rows, or 0. I420's chroma
// reaches into those ends, and so does NV12's at an odd width.
int64_t StrideOfPaddedRows(PlanBuilder& builder, const YuvStep& color, Value& frames) {
  if (frames.pending() || AreFlatFrames(frames.desc())) return 0;
  const ImageShape rows(frames.desc().shape);
  if (color.source() == YuvStep::NV12 && rows.width % 2 == 0) return 0;
  const View& view = frames.Strided(builder);
  const bool padded = view.strides[rows.column_axis] == 1 &&
                      view.strides[rows.row_axis] > rows.width && builder.BufferOf(view).strided;
  return padded ? view.strides[rows.row_axis] : 0;
}

}  // namespace

bool IsYuv(YuvStep::Color color) { return color == YuvStep::NV12 || color == YuvStep::I420; }

Status CheckYuvFields(const YuvStep& color) {
  if (std::min({color.width(), color.height(), color.pitch(), color.chroma_pitch()}) < 0) {
    return BadRequest("width, height, pitch and chroma_pitch cannot be negative");
  }
  if (IsYuv(color.source())) return OkStatus();
  if (color.width() > 0 || color.height() > 0) {
    return BadRequest("width and height are for a source of NV12 or I420");
  }
  if (IsYuv(color.target()) || (color.pitch() == 0 && color.chroma_pitch() == 0)) return OkStatus();
  return BadRequest("pitch and chroma_pitch are for NV12 and I420");
}

StatusOr<TensorDesc> PicturesIn(const YuvStep& color, const TensorDesc& frames) {
  if (frames.rank() != 1) RETURN_IF_ERROR(CheckImage(frames));
  if (frames.dtype != DataType::kUint8 || frames.quantization ||
      (frames.rank() != 1 && ImageShape(frames.shape).channels != 1)) {
    return BadRequest("source ", YuvStep::Color_Name(color.source()),
                      " is a plain UINT8 [H * 3 / 2, W], or flat, not ", ToString(frames));
  }
  const YuvFrame frame = SourceFrame(color, frames);
  RETURN_IF_ERROR(
      (AreFlatFrames(frames) ? CheckFlatFrames : CheckFramesInRows)(color, frames, frame));
  RETURN_IF_ERROR(CheckPitches(frame));
  return TensorDesc{DataType::kUint8, PicturesShape(frames, frame)};
}

Value LumaOf(PlanBuilder& builder, const YuvStep& color, Value frames) {
  const TensorDesc desc = frames.desc();
  const YuvFrame frame = SourceFrame(color, desc);
  const TensorDesc luma{DataType::kUint8, PicturesShape(desc, frame)};
  if (AreFlatFrames(desc)) return {luma, LumaView(frames.Dense(builder), desc, frame)};
  const ImageShape rows(desc.shape);
  frames.Slice(builder, rows.row_axis, 0, frame.height);
  frames.Slice(builder, rows.column_axis, 0, frame.width);
  frames.Reshape(builder, luma.shape);
  return frames;
}

StatusOr<YuvPlanes> PlanesOf(PlanBuilder& builder, const YuvStep& color, Value frames) {
  const TensorDesc desc = frames.desc();
  const int64_t stride = StrideOfPaddedRows(builder, color, frames);
  const YuvFrame frame = SourceFrame(color, desc, stride);
  const View& view = stride > 0 ? frames.Strided(builder) : frames.Dense(builder);
  const YuvPlanes planes{LumaView(view, desc, frame), frame};
  if (AreFlatFrames(desc) || desc.elements() == 0) return planes;

  const ImageShape rows(desc.shape);
  if (frame.bytes > SaturatingMultiply(rows.height, frame.pitch)) {
    return BadRequest("source ", YuvStep::Color_Name(color.source()), ": rows of ", frame.pitch,
                      " bytes cannot hold chroma at a pitch of ", frame.chroma_pitch,
                      "; give width, with the frame flat or its rows padded to an even length");
  }
  const int64_t last_frame =
      view.offset + std::max<int64_t>((rows.images - 1) * view.strides[0], 0);
  const int64_t end = frame.bytes - frame.chroma_pitch + ChromaRowBytes(frame);
  if (last_frame + end <= builder.BufferOf(view).bytes) return planes;
  return BadRequest("source ", YuvStep::Color_Name(color.source()), " with strides has chroma in ",
                    "its last row's padding, which is missing; send whole rows of ", frame.pitch,
                    " bytes, and give width ", frame.width);
}

YuvFrame TargetFrame(const YuvStep& color, int64_t width, int64_t height) {
  return LayOutPlanes(color.target(), {width, height, color.pitch(), color.chroma_pitch()}, height);
}

StatusOr<TensorDesc> FramesOf(const YuvStep& color, const TensorDesc& images) {
  if (images.dtype != DataType::kUint8 || images.quantization) {
    return BadRequest("target ", YuvStep::Color_Name(color.target()), " needs a plain UINT8, not ",
                      ToString(images));
  }
  const ImageShape image(images.shape);
  const YuvFrame frame = TargetFrame(color, image.width, image.height);
  RETURN_IF_ERROR(CheckPitches(frame));
  RETURN_IF_ERROR(CheckSides(std::max(frame.pitch, 2 * frame.chroma_pitch), frame.height));
  const int64_t rows = image.height + CeilDiv(image.height, 2);
  const bool flat = frame.bytes != rows * frame.pitch;
  Shape shape = flat ? Shape{frame.bytes} : Shape{rows, frame.pitch};
  if (images.rank() == 4) shape = {image.images, flat ? 1 : rows, shape.back(), 1};
  return TensorDesc{DataType::kUint8, shape};
}

}  // namespace pixmill
