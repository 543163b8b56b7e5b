#include "server/tune/trial.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <random>

#include "server/base/stored_value.h"
#include "server/engine/batch_runner.h"

namespace pixmill {
namespace {

Shape ShapeFor(const Probe& probe, bool gpu, bool timed) {
  const bool bytes = probe.dtype == DataType::kUint8;
  if (!timed) return {2, 263, 331, bytes ? 3 : 1};  // Odd sizes, over several tiles.
  if (bytes) return {gpu ? 32 : 2, 1080, 1920, 3};
  return gpu ? Shape{1, 8192, 8192, 1} : Shape{1, 2048, 2048, 1};
}

StatusOr<Tensor> RandomTensor(const TensorDesc& desc, int seed) {
  constexpr int64_t kPeriod = 1'000'003;
  ASSIGN_OR_RETURN(const HostBytes bytes, HostBytes::OnHeap(desc.bytes()));
  const int size = SizeOf(desc.dtype);
  std::mt19937 random(seed);
  for (int64_t i = 0; i < std::min(kPeriod, desc.elements()); ++i) {
    StoreElement(desc.dtype, static_cast<double>(random() % 256), bytes.data() + i * size);
  }
  for (int64_t at = kPeriod * size; at < bytes.size(); at += kPeriod * size) {
    std::memcpy(bytes.data() + at, bytes.data(), std::min(kPeriod * size, bytes.size() - at));
  }
  return Tensor{desc, {}, bytes};
}

// Dense, with the last axis fastest.
std::vector<double> ExpectedValues(const Workload& workload, const Shape& output) {
  const DataType dtype = workload.probe->dtype;
  const ReadInput read = [&](int input, const Shape& index) {
    const Shape& shape = workload.inputs[input].desc.shape;
    int64_t at = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (index[axis] < 0 || index[axis] >= shape[axis]) return 0.0;
      at = at * shape[axis] + index[axis];
    }
    return LoadElement(dtype, workload.inputs[input].host->data() + at * SizeOf(dtype));
  };
  const Shape strides = DenseStrides(output);
  std::vector<double> values(ElementCount(output));
  Shape index = output;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    for (size_t axis = 0; axis < output.size(); ++axis)
      index[axis] = i / strides[axis] % output[axis];
    values[i] = workload.probe->expected(read, workload.inputs[0].desc.shape, index);
  }
  return values;
}

}  // namespace

StatusOr<Workload> MakeWorkload(const Probe& probe, bool gpu, bool timed) {
  Workload workload{&probe};
  if (!google::protobuf::TextFormat::ParseFromString(probe.request, &workload.request)) {
    return absl::InternalError(StrCat("cannot parse the probe ", probe.request));
  }
  workload.request.add_outputs()->set_keep(timed);
  for (int i = 0; i < probe.inputs; ++i) {
    const TensorDesc desc{
        probe.dtype, probe.shapes ? probe.shapes(gpu, timed).at(i) : ShapeFor(probe, gpu, timed)};
    ASSIGN_OR_RETURN(workload.inputs.emplace_back(), RandomTensor(desc, i));
  }
  return workload;
}

StatusOr<Trial> PlanTrial(const Operators& operators, const Workload& workload,
                          const DeviceTraits& traits) {
  std::vector<std::string> names = {"a", "b"};
  names.resize(workload.inputs.size());
  ASSIGN_OR_RETURN(Graph graph, ResolveGraph(workload.request, names, operators, Limits()));
  Trial trial{&workload, std::make_unique<Planner>(std::move(graph), workload.inputs, Limits())};
  ASSIGN_OR_RETURN(trial.plan, trial.planner->Next(traits));
  return trial;
}

StatusOr<Duration> RunOnce(Device& device, Trial& trial) {
  RETURN_IF_ERROR(trial.programs.get().status());
  RETURN_IF_ERROR(AllocateHeld(trial.plan, device));
  Plan* const plan = &trial.plan;
  ASSIGN_OR_RETURN(const BatchReport report,
                   RunBatch({&plan, 1}, *trial.programs.get(), device, device.queues().front()));
  return report.times.kernels;
}

Status CheckResult(Device& device, Trial& trial, std::vector<double>& expected) {
  // Or a variant that writes nothing would pass on what the one before left in the workspace.
  ASSIGN_OR_RETURN(const HostBytes poison, HostBytes::OnHeap(trial.plan.workspace_bytes));
  std::ranges::fill(poison.span(), 0xa5);
  RETURN_IF_ERROR(device.queues()
                      .front()
                      .Run({.workspace_bytes = poison.size(), .uploads = {{nullptr, 0, poison}}})
                      .status());
  RETURN_IF_ERROR(RunOnce(device, trial).status());
  RETURN_IF_ERROR(trial.planner->Collect(trial.plan));
  const Tensor& output = trial.planner->tensor(trial.planner->graph().outputs[0]);
  if (expected.empty()) expected = ExpectedValues(*trial.workload, output.desc.shape);
  for (size_t i = 0; i < expected.size(); ++i) {
    const double value =
        LoadElement(output.desc.dtype, output.host->data() + i * SizeOf(output.desc.dtype));
    if (!(std::abs(value - expected[i]) <= trial.workload->probe->tolerance)) {
      return absl::DataLossError(StrCat("element ", i, " is ", value, ", not ", expected[i]));
    }
  }
  return OkStatus();
}

}  // namespace pixmill
