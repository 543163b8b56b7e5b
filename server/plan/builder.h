// What an operator's Lower function records its stages with.
#pragma once

#include <initializer_list>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "server/base/limits.h"
#include "server/plan/plan.h"

namespace pixmill {

// Elements of a buffer, addressed by strides that may be zero or negative.
struct View {
  // Shared, so that the count tells whether anything else can still read the buffer.
  std::shared_ptr<const BufferId> buffer;
  DataType dtype = DataType::kUint8;
  Shape shape;
  // Both in elements.
  Shape strides;
  int64_t offset = 0;

  bool IsDense() const;
};

Operand Read(const View& view);
Operand Write(const View& view);

// A build option: a flag, a type or a small count.
struct Option {
  template <typename T>
  Option(const char* name, T value) : name(name), value(static_cast<int>(value)) {}

  const char* name;
  int value;
};

KernelSpec Kernel(std::string name, int group_size, const std::vector<Option>& options = {});

// At most five operands may be anything but constants, since each could lie in its own slab.
template <typename Params>
Row MakeRow(int64_t groups, std::initializer_list<Operand> operands, const Params& params) {
  static_assert(std::is_trivially_copyable_v<Params>);
  return {groups, operands, std::string(reinterpret_cast<const char*>(&params), sizeof(params))};
}

inline Row WithGroupWork(int64_t group_work, Row row) {
  row.group_work = group_work;
  return row;
}

// Where a Resize or Crop put its input: pixmill.v1.Placement.
struct Placement {
  int step = 0;
  int64_t input_width = 0;
  int64_t input_height = 0;
  double scale_x = 1;
  double scale_y = 1;
  double offset_x = 0;
  double offset_y = 0;
};

// Where a decoder reads, and what it must fill.
struct DecodeTarget {
  View file;
  // The part of the image that is read later, or all of it.
  Rectangle window;
  // Dense, and of the window's size.
  View pixels;
};

// All that a PlanBuilder has been told. Plain data.
struct Recording {
  // A Decode, whose stages are recorded last, when it is known what is read of its image.
  struct PendingDecode {
    int step = 0;
    // How many launches came before it.
    size_t launch = 0;
    BufferId file = -1;
    BufferId pixels = -1;
    TensorDesc image;
    Rectangle window;
    bool may_shrink = false;
  };

  Plan plan;
  std::vector<PendingDecode> decodes;
  std::vector<Placement> placements;
  // Those that an earlier request has made, so that the plan only reads them.
  std::vector<Derivation> reused;
  // Includes the request's earlier plans.
  int64_t reserved_bytes = 0;
  int64_t work = 0;
};

// Makes the buffer stand for a tensor that exists already.
void SetContents(Buffer& buffer, const Tensor& tensor);

// Sizes are not checked here: the planner checks every buffer and launch of the finished plan.
class PlanBuilder {
 public:
  // `traits` and `limits` must outlive the builder.
  PlanBuilder(const DeviceTraits& traits, const Limits& limits, Recording so_far = {})
      : traits_(&traits), limits_(&limits), recording_(std::move(so_far)) {}

  const DeviceTraits& traits() const { return *traits_; }
  const Limits& limits() const { return *limits_; }

  // A dense tensor on the device that some launch must fill.
  View NewTensor(DataType dtype, const Shape& shape);
  // A tensor that exists already.
  View Import(const Tensor& tensor);
  // Parameters too many, or too variable in number, for a row.
  template <typename T>
  Operand Constant(std::vector<T> values) {
    if (values.empty()) return {};
    Buffer buffer{.from_host = true, .constant = true, .host = HostBytes::Adopt(std::move(values))};
    buffer.bytes = buffer.host.size();
    return {.buffer = AddBuffer(std::move(buffer))};
  }

  // Comes before making constants whose size follows a tensor's sides or channels, which no limit
  // on tensors bounds. Fails when the request's total is too large.
  Status ReserveConstants(int64_t bytes);

  // Launches run in the order recorded; the rows of one run in any order. Empty ones are dropped.
  void AddLaunch(KernelSpec kernel, std::vector<Row> rows);
  void AddLaunch(KernelSpec kernel, Row row, std::optional<TeamKernel> for_teams = {});

  // A dense tensor that one launch makes from `source` alone; it becomes the row's operand 0, and
  // `source` its operand 1. If `source` is held by handle, the result is kept with it, and later
  // requests skip the launch. The row's parameters must have no padding.
  View Derive(const View& source, const TensorDesc& result, KernelSpec kernel, Row row);

  // A dense [H,W,C] image that ImageFile::record will fill.
  View AddDecode(const View& file, const TensorDesc& image, bool has_windows);
  // Whether the view is all that will ever be read of such an image, and the rest can be left out.
  bool MayShrinkTo(const View& view) const;
  // If so, has no more decoded than the view shows, and points the view at that.
  void ShrinkTo(View& view);

  // `run` comes before the launches, and gives all of `output` from all of `input`.
  void AddStageBefore(const View& input, const View& output, HostStage::Function run);
  // Runs after the launches, on a whole buffer, and gives bytes of a length not known yet.
  View AddStageAfter(const View& input, HostStage::Function run);
  // Likewise gives as many of `bytes` as the launches say in `length`, a 32-bit word. Both are
  // whole buffers, and all of `bytes` is downloaded.
  View AddPrefix(const View& bytes, const View& length);

  // How the step is to be done, if its operator made an offer.
  Way way() const { return choice_.way; }
  // A step that goes the device's way calls this once, with a whole buffer of one word. Its
  // launches set that to 0, or to anything else if they could not do the job.
  void AddAttempt(const View& failed);

  void AddCodecTime(int64_t nanoseconds);
  // For Plan::decoder_bytes and Plan::encoder_bytes.
  void AddDecoderMemory(int64_t bytes);
  void AddEncoderMemory(int64_t bytes);

  void AddPlacement(Placement placement);

  Buffer& BufferOf(const View& view) { return recording_.plan.buffers[*view.buffer]; }

  // For the planner.
  void BeginStep(int step, std::string op_name);
  void set_choice(const Choice& choice) { choice_ = choice; }
  // Calls `record` for the last Decode that is pending, and puts its launches in that step's place.
  void RecordLastDecode(const std::function<void(const DecodeTarget&)>& record);
  Recording& recording() { return recording_; }
  int64_t work() const { return recording_.work; }

 private:
  BufferId AddBuffer(Buffer buffer);
  View DenseView(Buffer buffer, DataType dtype, const Shape& shape);

  const DeviceTraits* traits_;
  const Limits* limits_;
  Recording recording_;
  int step_ = -1;
  std::string op_name_;
  Choice choice_;
};

}  // namespace pixmill
