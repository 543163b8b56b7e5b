// The part of Planner that chooses each step's way, and falls back to the host's.
#include <algorithm>

#include "server/base/checked.h"
#include "server/plan/planner.h"

namespace pixmill {

bool Planner::AnyAttemptFailed(const Plan& plan) {
  return std::ranges::any_of(plan.attempts, [&](const Attempt& attempt) {
    return std::ranges::any_of(plan.buffers[attempt.failed].host.span(),
                               [](uint8_t byte) { return byte != 0; });
  });
}

int Planner::files_read(Way way) const {
  return static_cast<int>(std::ranges::count_if(choices_, [&](const Choice& choice) {
    return choice.way == way && files_.contains(choice.step);
  }));
}

int Planner::files_written(Way way) const {
  return static_cast<int>(std::ranges::count_if(choices_, [&](const Choice& choice) {
    return choice.way == way && graph_->nodes[choice.step].op->open_ended;
  }));
}

Choice Planner::ChoiceAt(size_t step) const {
  const auto made = std::ranges::find(choices_, static_cast<int>(step), &Choice::step);
  return made != choices_.end() ? *made : Choice{};
}

Choice Planner::Choose(size_t step, int64_t effort) {
  if (const Choice made = ChoiceAt(step); made.step >= 0) return made;
  const Offer offer{graph_->nodes[step].step->op_case(), effort};
  const Way way = effort > 0 && way_chooser_ ? way_chooser_(offer) : Way::kHost;
  return choices_.emplace_back(Choice{static_cast<int>(step), offer, way});
}

bool Planner::MayAttempt() const {
  if (!way_chooser_) return false;
  for (size_t step = next_node_; step < graph_->nodes.size(); ++step) {
    if (graph_->nodes[step].op->effort != nullptr || ChoiceAt(step).way == Way::kDevice) {
      return true;
    }
  }
  return false;
}

bool Planner::HasRoomToSpare(const Plan& plan) const {
  const int64_t device = limits_.max_device_bytes > 0 ? limits_.max_device_bytes : kTooLarge;
  return plan.device_bytes <= std::min(device, limits_.max_tensor_bytes) / 2;
}

void Planner::FallBack() {
  slots_ = std::move(checkpoint_->slots);
  next_node_ = checkpoint_->next_node;
  totals_ = checkpoint_->totals;
  placements_.resize(checkpoint_->placements);
  trail_ = std::move(checkpoint_->trail);
  checkpoint_.reset();
  untraced_ = false;
  way_chooser_ = nullptr;
  for (Choice& choice : choices_) {
    if (choice.step >= static_cast<int>(next_node_)) choice.way = Way::kHost;
  }
}

}  // namespace pixmill
