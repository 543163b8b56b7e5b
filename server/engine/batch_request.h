// What a batch call gives the engine, and gets back.
#pragma once

#include "server/engine/admission.h"
#include "server/engine/request.h"
#include "server/plan/builder.h"

namespace pixmill {

inline constexpr int kMostItems = 1 << 16;

struct ItemInput {
  v1::ItemInput message;
  // In place of the message's `data` fields: one for each of `tensors`, or else one in all.
  std::vector<HostBytes> data;
};

struct BatchRequest {
  // The steps, the outputs and the inputs that all items share, whose bytes have been read.
  Request common;
  std::vector<ItemInput> item_inputs;
  // As v1::BatchRequest::largest.
  std::vector<int64_t> largest;
  // May be empty. Refuses an item's tensor that a pipeline does not take, or completes it.
  std::function<Status(const std::string& input, bool held, TensorDesc&)> check_item;
  // Counts the inputs' bytes. The engine adds to it.
  std::shared_ptr<Admission::Ticket> ticket;
  // The first item that fails is the call's failure.
  bool all_or_nothing = false;
  // The outputs are made but dropped, so they need not stack. None may have a span.
  bool only_placements = false;
};

struct BatchReply {
  // Without its errors.
  v1::BatchResponse message;
  // For each output, the pieces of its inline bytes: one for each row.
  std::vector<std::vector<HostBytes>> data;
  // By item.
  std::map<int, Status> errors;
  // By row.
  std::vector<std::vector<Placement>> placements;
  // The sum of the rows' shares of their device batches.
  double batches = 0;
  // The reply counts against max-queued-bytes for as long as this, or any of `data`, lives.
  std::shared_ptr<void> charge;
};

}  // namespace pixmill
