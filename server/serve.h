// The daemon's life between start-up and exit: readiness, reloading and stopping.
#pragma once

#include "server/engine/engine.h"
#include "server/flags.h"

namespace pixmill {

// Keeps the signals that Serve() waits for from every thread. Call it before any starts.
void HoldSignals();
// Whether SIGTERM or SIGINT has come, and waits for Serve().
bool StopIsPending();
// For --exit-on-stdin-close. Comes after HoldSignals().
void StopWhenStdinCloses();

// For --check: loads all that Serve() would, but listens nowhere.
Status Check(const Flags& flags, Engine& engine);

// Blocks until SIGTERM or SIGINT, or until a device is beyond repair, which is an error.
Status Serve(const Flags& flags, Engine& engine);

}  // namespace pixmill
