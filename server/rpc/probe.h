#pragma once

#include "server/rpc/raw_service.h"

namespace pixmill {

void AddProbeMethod(RawService& service, Gateway& gateway);

}  // namespace pixmill
