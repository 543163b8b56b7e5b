// A request made ready to run: host stages, then kernel launches, then host stages. Plain data.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "server/base/device_traits.h"
#include "server/base/host_bytes.h"
#include "server/base/tensor.h"
#include "server/plan/way.h"

namespace pixmill {

class DerivedTensors;
class DeviceBlock;

// A tensor with its bytes: on the host, held on a device, or both.
struct Tensor {
  TensorDesc desc;
  // In elements. Empty means dense, which held tensors are unless they are `lent`.
  Shape strides;
  std::optional<HostBytes> host;
  std::shared_ptr<DeviceBlock> held;
  // Only a handle's tensor has these.
  std::shared_ptr<DerivedTensors> derived;
  // If `held` is a client's memory, which may change once its request is answered: how many
  // elements into that block the tensor starts.
  std::optional<int64_t> lent;
};

using BufferId = int;

// Up to this, copying on the host is cheaper than a transfer of its own.
inline constexpr int64_t kLargestPacked = 64 << 10;

struct Buffer {
  enum class Place {
    kHostOnly,
    kPacked,     // Small: travels with the batch's tables, in one transfer.
    kResult,     // Small: comes back with the batch's other small results, in one transfer.
    kWorkspace,  // At `offset` in the plan's part of the workspace.
    kHeld,       // In `held`, which the engine allocates if it is null.
  };

  int64_t bytes = 0;
  // The step that was being lowered when this was made, or -1.
  int step = -1;
  // Its first contents come from `host`: a request's bytes, or a host stage's result.
  bool from_host = false;
  // From PlanBuilder::Constant(): no kernel writes to it.
  bool constant = false;
  // What `host` and `held` must have when the plan is done.
  bool wanted_on_host = false;
  bool wanted_held = false;
  // It stands for a lent tensor, so it cannot serve as a result.
  bool lent = false;
  // It stands for an input that came with strides, so it also holds what lies between the rows.
  bool strided = false;
  // What the one kernel that fills it needs, if it is to lie in a client's memory.
  int writer_alignment = kTensorAlignment;
  HostBytes host;
  // Where a download puts the bytes, if that is not to be new memory. `host` becomes this.
  HostBytes destination;
  std::shared_ptr<DeviceBlock> held;
  std::shared_ptr<DerivedTensors> derived;

  // Decided by PlaceBuffers().
  Place place = Place::kHostOnly;
  int64_t offset = 0;
  bool upload = false;
  bool download = false;
};

// Bytes that a kernel reads or writes, as OPERAND(i).
struct Operand {
  BufferId buffer = -1;  // -1 for one that this row does not use.
  int64_t offset = 0;
  bool written = false;
};

// Work for `groups` work-groups: one entry in a launch's table.
struct Row {
  int64_t groups = 0;
  absl::InlinedVector<Operand, 8> operands;
  // The kernel's parameter struct.
  std::string params;
  // Of one work-group, in the units of server/plan/work.h. The default suits one that moves a tile.
  int64_t group_work = 1 << 14;
};

// Another form of a launch's kernel, which gives the same bytes. Each of its work-groups serves a
// team of rows that have one operand in common. The table gives work-groups only to a team's first
// row, and has the others after it. Such a launch has one row.
struct TeamKernel {
  KernelSpec kernel;
  int size = 0;
  int common_operand = 0;
  // With fewer work-groups than this, a batch is faster without teams.
  int64_t least_groups = 0;
};

struct Launch {
  KernelSpec kernel;
  std::vector<Row> rows;
  std::optional<TeamKernel> for_teams;
};

// A codec: makes one buffer's host bytes from another's.
struct HostStage {
  using Function = std::function<StatusOr<HostBytes>(const HostBytes&, const HostAllocator&)>;

  int step = 0;
  std::string op_name;
  BufferId input = -1;
  BufferId output = -1;
  Function run;
  // The step's, if it could go either way.
  Offer offer;
};

// A step that goes the device's way.
struct Attempt {
  Offer offer;
  // A word that is not 0 if the plan's results are unfit for use.
  BufferId failed = -1;
};

// A result whose length the launches decide: the first `length` of `bytes`.
struct Prefix {
  BufferId bytes = -1;
  BufferId length = -1;
  // Stands for it in the plan, and has no bytes.
  BufferId result = -1;
};

// A buffer that later requests can use again. The engine holds it if there is room.
struct Derivation {
  BufferId source = -1;
  BufferId result = -1;
  std::string key;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<HostStage> before;
  std::vector<Launch> launches;
  std::vector<HostStage> after;
  std::vector<Derivation> derivations;
  std::vector<Attempt> attempts;
  std::vector<Prefix> prefixes;
  // What the codecs of `before` and of `after` take on the host at most, beside their buffers.
  int64_t decoder_bytes = 0;
  int64_t encoder_bytes = 0;

  // Decided by PlaceBuffers().
  int64_t workspace_bytes = 0;
  // The workspace, packed buffers and new held tensors together.
  int64_t device_bytes = 0;
};

}  // namespace pixmill
