// gRPC messages: a RunRequest from its wire form to its plan, and the others to their
// tensors.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include "absl/strings/str_replace.h"
#include "server/device/tuning.h"
#include "server/engine/inputs.h"
#include "server/ops/operators.h"
#include "server/plan/wire_tensor.h"
#include "server/rpc/batch_wire.h"
#include "server/rpc/transfers.h"
#include "server/rpc/wire.h"
#include "server/triton/elements.h"
#include "server/triton/infer_wire.h"
#include "tests/fuzz/targets.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"
#include "tests/support/sample_images.h"

namespace pixmill::fuzz {
namespace {

// Few bytes at a time, as gRPC may give them.
constexpr int kSliceBytes = 61;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  Require(google::protobuf::TextFormat::ParseFromString(text, &message), "a seed parses");
  return message;
}

DeviceTraits TraitsOf(bool gpu) {
  return {.gpu = gpu,
          .compute_units = gpu ? 132 : 2,
          .nvidia_generation = gpu ? 9 : 0,
          .local_bytes = 48 << 10,
          .tuning = TuningTable::Load({})->Lookup(gpu, gpu ? "NVIDIA Corporation" : "", "")};
}

void CheckPlan(const Plan& plan) {
  for (const Launch& launch : plan.launches) {
    for (const Row& row : launch.rows) {
      Require(row.groups > 0 && row.groups <= INT32_MAX, "a row's work-groups can be counted");
      for (const Operand& operand : row.operands) {
        if (operand.buffer < 0) continue;
        Require(operand.offset >= 0 && operand.offset <= plan.buffers.at(operand.buffer).bytes,
                "an operand lies in its buffer");
      }
    }
  }
}

// A tensor without data gets only its description, so that huge ones are planned too.
StatusOr<Tensor> InputOf(const v1::Tensor& message, const HostBytes& data, const Limits& limits) {
  if (!message.has_handle()) return ParseTensor(message, data, limits);
  ASSIGN_OR_RETURN(const TensorDesc desc, ParseDesc(message, limits));
  return Tensor{.desc = desc};
}

Status PlanRequest(grpc::ByteBuffer& buffer) {
  static const Operators operators = AllOperators();
  static const std::array traits = {TraitsOf(false), TraitsOf(true)};
  const Limits limits;
  ASSIGN_OR_RETURN(Request request, ParseRequest(buffer));
  RETURN_IF_ERROR(request.read_data(HostBytes::OnHeap, request.data));
  const std::vector<std::string> names = InputNames(request);
  ASSIGN_OR_RETURN(const Graph graph, ResolveGraph(request.message, names, operators, limits));
  std::vector<Tensor> inputs;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(inputs.emplace_back(),
                     InputOf(request.message.inputs().at(name), request.data[name], limits));
  }
  for (const DeviceTraits& device : traits) {
    Planner planner(graph, inputs, limits);
    if (device.gpu) planner.set_way_chooser([](const Offer&) { return Way::kDevice; });
    ASSIGN_OR_RETURN(const Plan plan, planner.Next(device));
    CheckPlan(plan);
  }
  return OkStatus();
}

grpc::ByteBuffer InSlices(std::string_view bytes) {
  std::vector<grpc::Slice> slices;
  for (size_t at = 0; at <= bytes.size(); at += kSliceBytes) {
    slices.emplace_back(std::string(bytes.substr(at, kSliceBytes)));
  }
  return {slices.data(), slices.size()};
}

bool RunRequest(std::string_view bytes) {
  const google::protobuf::LogSilencer quiet;
  grpc::ByteBuffer buffer = InSlices(bytes);
  const Status status = PlanRequest(buffer);
  Require(status.ok() || absl::IsInvalidArgument(status), "a bad request is INVALID_ARGUMENT");
  return status.ok();
}

// A large input goes without its bytes, which would take most of the damage.
std::string SeedOf(const test::Case& example) {
  v1::RunRequest request = test::RequestOf(example).value();
  for (size_t i = 0; i < example.inputs.size(); ++i) {
    const TensorDesc& desc = example.inputs[i].desc;
    v1::Tensor& input = request.mutable_inputs()->at(test::InputName(i));
    if (desc.rank() > 1 && desc.elements() > kMostSentElements) {
      input.set_handle("");
    } else {
      const std::vector<uint8_t> bytes = test::ToBytes(example.inputs[i]);
      input.set_data(bytes.data(), bytes.size());
    }
  }
  return request.SerializeAsString();
}

std::vector<std::string> RequestSeeds() {
  const auto input = [](const char* name, const char* fields) {
    return StrCat("inputs { key: '", name, "' value { ", fields, " } } ");
  };
  const std::string image = input("x", "dtype: UINT8 shape: [1080, 1920, 3] handle: ''");
  const std::string batch = input("x", "dtype: FLOAT32 shape: [2, 16, 300, 16] handle: ''");
  const std::string tiny = input("y", "dtype: UINT8 shape: 3 strides: 2 data: 'abcde'");
  const std::string weights = input("y", "dtype: FLOAT32 shape: [32, 16, 3, 3] handle: ''");
  const std::string matrices = input("y", "dtype: FLOAT32 shape: [5, 2, 3] handle: ''");
  const std::string map = input("y", "dtype: FLOAT32 shape: [300, 200, 2] handle: ''");
  const std::string sizes =
      input("y", "dtype: INT32 shape: 2 data: '\\x09\\0\\0\\0\\x07\\0\\0\\0'");
  const std::string file = input("x", "dtype: UINT8 shape: 0 data: ''");
  const samples::File jpeg = samples::Jpeg(samples::Noise(3), {.subsample_x = 2, .quality = 10});

  std::vector<std::string> seeds;
  for (const std::string& text : {
           image + "< resize { filter: LINEAR_ANTIALIAS shorter_side: 256 } > "
                   "< crop { center: true width: 224 height: 224 } > "
                   "< normalize { scale: 0.5 mean: [1, 2, 3] } > < transpose { perm: [2, 0, 1] } >",
           image + "< resize { filter: AREA width: 640 height: 640 fit: CONTAIN fill: 114 } > "
                   "< flip { vertical: true } > < encode { format: JPEG quality: 80 } >",
           image +
               "< name: 'w' warp { matrix: [1, 0.2, 3, 0, 1, 0, 0, 0, 1] width: 900 height: 700 "
               "sampling { interpolation: CUBIC border: REFLECT } } > < transpose {} > "
               "outputs { name: 'w' keep: true } outputs {}",
           image + "< crop { x: -9 y: 5 width: 700 height: 900 fill: 1 } > "
                   "< filter2d { kernel: [1, 2, 1] kernel_width: 3 dtype: INT16 } > "
                   "< convert { dtype: INT8 quantization { scale: 2 } } >",
           image +
               "< reshape { shape: [-1, 1920] } > < convert_color { source: NV12 target: BGR } >",
           image + tiny +
               "< inputs: ['x', 'y'] name: 'd' subtract { overflow: WRAP } > "
               "< inputs: ['d', 'x', 'd'] concat { axis: 2 } >",
           image + matrices + "< inputs: ['x', 'y'] warp { width: 112 height: 112 } >",
           image + "< convert { dtype: INT64 } > < crop { x: -1 width: 9 height: 9 fill: 1e30 } > "
                   "< convert { dtype: INT16 } >",
           image + "< normalize { dtype: BFLOAT16 } > < convert { dtype: BOOL } > < transpose {} >",
           image + map + "< inputs: ['x', 'y'] remap {} >",
           image + sizes + "< inputs: ['x', 'y'] resize { filter: CUBIC } >",
           batch + weights +
               "< inputs: ['x', 'y'] conv2d { pads: [1, 1, 1, 1] algorithm: "
               "WINOGRAD_4X4 precision: REDUCED activation: RELU } >",
           batch + weights +
               "< inputs: ['x', 'y'] conv2d { layout: NHWC strides: [2, 1] "
               "dilations: [1, 2] groups: 1 } >",
           file + "< decode { color: BGRA } > < resize { filter: NEAREST width: 9 height: 9 } >",
       }) {
    auto request = FromText<v1::RunRequest>(absl::StrReplaceAll(text, {{"<", "steps <"}}));
    if (v1::Tensor& x = request.mutable_inputs()->at("x"); x.has_data()) {
      x.set_data(jpeg.data(), jpeg.size());
      x.set_shape(0, std::ssize(jpeg));
    }
    seeds.push_back(request.SerializeAsString());
  }
  for (const auto& [op_case, op] : test::RegisteredOps()) {
    for (const test::Case& example : op.examples()) seeds.push_back(SeedOf(example));
  }
  return seeds;
}

bool RunUpload(std::string_view bytes) {
  const google::protobuf::LogSilencer quiet;
  grpc::ByteBuffer buffer = InSlices(bytes);
  v1::Tensor ours;
  const StatusOr<HostBytes> data = ParseUpload(buffer, HostBytes::OnHeap, ours);
  v1::UploadRequest theirs;
  if (!data.ok() || !theirs.ParseFromString(std::string(bytes))) return false;
  if (ours.has_data()) ours.set_data(std::string(data->span().begin(), data->span().end()));
  Require(ours.SerializeAsString() == theirs.tensor().SerializeAsString(), "protobuf agrees");
  return true;
}

std::vector<std::string> UploadSeeds() {
  return {FromText<v1::UploadRequest>("tensor { dtype: INT8 shape: [2, 3] strides: [4, 1] "
                                      "quantization { scale: 2 } data: 'pqrstuvw' }")
              .SerializeAsString()};
}

bool RunBatch(std::string_view bytes) {
  const google::protobuf::LogSilencer quiet;
  grpc::ByteBuffer buffer = InSlices(bytes);
  StatusOr<BatchRequest> ours = ParseBatchRequest(buffer, HostBytes::OnHeap);
  v1::BatchRequest theirs;
  if (!ours.ok() || !theirs.ParseFromString(std::string(bytes))) return false;
  Require(std::ssize(ours->item_inputs) == theirs.item_inputs_size(), "no input is lost");
  for (int i = 0; i < theirs.item_inputs_size(); ++i) {
    auto& [message, data] = ours->item_inputs[i];
    // With several forms the input is refused, whichever has the bytes.
    if (int{message.tensors_size() > 0} + int{message.has_stacked()} + int{message.has_files()} >
        1) {
      return false;
    }
    const auto fill = [](auto& part, const HostBytes& own) {
      if (part.has_data()) part.set_data(std::string(own.span().begin(), own.span().end()));
    };
    for (int j = 0; j < message.tensors_size(); ++j) fill(*message.mutable_tensors(j), data[j]);
    if (message.has_stacked()) fill(*message.mutable_stacked(), data[0]);
    if (message.has_files()) fill(*message.mutable_files(), data[0]);
    Require(message.SerializeAsString() == theirs.item_inputs(i).SerializeAsString(),
            "protobuf agrees");
  }
  return true;
}

std::vector<std::string> BatchSeeds() {
  return {FromText<v1::BatchRequest>(
              "id: 'a' steps { transpose {} } outputs { name: 'y' } priority: LOW "
              "inputs { key: 'c' value { dtype: UINT8 shape: 1 data: 'p' } } "
              "item_inputs { name: 'f' files { data: 'pqrs' sizes: [1, 2] offsets: [3, 0] } } "
              "item_inputs { name: 's' stacked { dtype: INT8 shape: [2, 2] data: 'pqrs' } } "
              "item_inputs { name: 't' tensors { handle: 'h' } tensors { dtype: INT8 data: 'p' } }")
              .SerializeAsString()};
}

void CheckInside(const StatusOr<std::vector<HostBytes>>& strings, const HostBytes& whole) {
  if (!strings.ok()) return;
  for (const HostBytes& part : *strings) {
    Require(part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size(),
            "a string lies in its tensor");
    Require(triton::WithoutPadding(part).size() <= part.size(), "padding is only taken off");
  }
}

bool RunInfer(std::string_view bytes) {
  const google::protobuf::LogSilencer quiet;
  const int size = static_cast<int>(bytes.size());
  google::protobuf::io::ArrayInputStream stream(bytes.data(), size, kSliceBytes);
  const auto request = triton::ParseInferRequest(stream, size, HostBytes::OnHeap);
  if (!request.ok()) return false;
  for (int i = 0; i < request->message.inputs_size(); ++i) {
    const auto& shape = request->message.inputs(i).shape();
    const int64_t count = shape.empty() ? 1 : shape[0] & 0xfff;
    if (i < std::ssize(request->raw)) {
      CheckInside(triton::StringsOfRaw(request->raw[i], count), request->raw[i]);
    }
    if (!request->contents.at(i)) continue;
    const HostBytes& contents = *request->contents[i];
    CheckInside(triton::StringsOfContents(contents, count), contents);
    for (int type = v1::Tensor::UINT8; type <= v1::Tensor::DataType_MAX; ++type) {
      const TensorDesc desc{static_cast<DataType>(type), {count}};
      const auto dense = triton::UnpackContents(contents, desc, HostBytes::OnHeap);
      Require(!dense.ok() || dense->size() == desc.bytes(), "contents fill their tensor");
    }
  }
  return true;
}

std::vector<std::string> InferSeeds() {
  using namespace std::string_literals;
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
  };
  const auto input = [&](const char* type, const std::string& contents) {
    return field(1, "model") + field(5, field(1, "x") + field(2, type) + field(3, "\x02") +
                                            (contents.empty() ? "" : field(5, contents)));
  };
  return {input("BYTES", "") + field(7, "\x02\0\0\0pq\x03\0\0\0r\0\0"s),
          input("BYTES", field(8, "pq") + field(8, "r")),
          input("INT16", field(2, "\x05\x07")),
          input("UINT8", field(4, "\x05\x07")),
          input("FP32", field(6, "pqrstuvw")),
          input("INT64", field(3, "\x05\x07")),
          input("BOOL", field(1, "\x01\x01"))};
}

}  // namespace

Targets MessageTargets() {
  return {{"request", {RunRequest, RequestSeeds}},
          {"batch", {RunBatch, BatchSeeds}},
          {"upload", {RunUpload, UploadSeeds}},
          {"infer", {RunInfer, InferSeeds}}};
}

}  // namespace pixmill::fuzz
