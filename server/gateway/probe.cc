#include "server/gateway/probe.h"

#include "absl/strings/ascii.h"
#include "server/codec/codec.h"

namespace pixmill {

StatusOr<v1::ProbeResponse> ProbeFile(std::span<const uint8_t> file, Admission::Ticket& ticket) {
  // Metadata is copied out of the file.
  RETURN_IF_ERROR(ticket.Resize(ticket.bytes() + codec::HeaderBytes(file) + std::ssize(file)));
  ASSIGN_OR_RETURN(const codec::ImageInfo info, codec::ReadInfo(file));
  ASSIGN_OR_RETURN(const codec::Metadata metadata, codec::ReadMetadata(file));
  const bool sideways = info.orientation >= 5;
  v1::ProbeResponse response;
  response.set_format(absl::AsciiStrToUpper(codec::FormatName(info.format)));
  response.set_width(sideways ? info.height : info.width);
  response.set_height(sideways ? info.width : info.height);
  response.set_has_alpha(info.has_alpha);
  response.set_depth(info.depth);
  response.set_frames(metadata.frames);
  response.set_orientation(info.orientation);
  response.set_channels(info.stored_channels);
  response.set_dtype(static_cast<v1::Tensor::DataType>(info.stored_dtype));
  response.set_has_profile(!metadata.profile.empty());
  return response;
}

}  // namespace pixmill
