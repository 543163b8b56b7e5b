// Where the planes of NV12 and I420 frames lie, at any size and with any padding.
#pragma once

#include "server/ops/checks.h"

namespace pixmill {

bool IsYuv(v1::ConvertColor::Color color);

// Distances are in bytes, and offsets count from the frame's start.
struct YuvFrame {
  int64_t width = 0;
  int64_t height = 0;
  int64_t pitch = 0;
  int64_t chroma_pitch = 0;
  // Between neighbouring samples of U, and of V.
  int64_t chroma_step = 1;
  int64_t u_offset = 0;
  int64_t v_offset = 0;
  int64_t bytes = 0;
};

// Refuses sizes and pitches that the step's source and target have no use for.
Status CheckYuvFields(const v1::ConvertColor& color);

// The pictures in the frames of a YUV source, with one channel.
StatusOr<TensorDesc> PicturesIn(const v1::ConvertColor& color, const TensorDesc& frames);

// The next two take frames that PicturesIn() has accepted.
Value LumaOf(PlanBuilder& builder, const v1::ConvertColor& color, Value frames);

struct YuvPlanes {
  // As PicturesIn(). Each picture's first element starts its frame.
  View luma;
  YuvFrame frame;
};
StatusOr<YuvPlanes> PlanesOf(PlanBuilder& builder, const v1::ConvertColor& color, Value frames);

// The frames that the images become for a YUV target.
StatusOr<TensorDesc> FramesOf(const v1::ConvertColor& color, const TensorDesc& images);
// One of those.
YuvFrame TargetFrame(const v1::ConvertColor& color, int64_t width, int64_t height);

}  // namespace pixmill
