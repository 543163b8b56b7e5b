#pragma once

#include <span>

#include "pixmill/v1/service.pb.h"
#include "server/engine/admission.h"

namespace pixmill {

// Describes an image file from its headers. The ticket grows by the memory that this takes.
StatusOr<v1::ProbeResponse> ProbeFile(std::span<const uint8_t> file, Admission::Ticket& ticket);

}  // namespace pixmill
