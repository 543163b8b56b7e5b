// The forms of ModelInfer that tritonclient never sends.
#include <gmock/gmock.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <random>

#include "server/triton/batch_inputs.h"

namespace pixmill::triton {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

std::string Wire(const std::string& text) {
  return FromText<inference::ModelInferRequest>(text).SerializeAsString();
}

// Each item's bytes of the input "x", which is declared as given; or the error's message.
std::vector<std::string> Items(const std::string& declared, const std::string& wire) {
  const auto model = FromText<v1::PipelineInfo>("inputs { name: 'x' " + declared + " }");
  google::protobuf::io::ArrayInputStream stream(wire.data(), static_cast<int>(wire.size()), 7);
  const auto request = ParseInferRequest(stream, static_cast<int>(wire.size()), HostBytes::OnHeap);
  if (!request.ok()) return {std::string(request.status().message())};
  const auto no_regions = [](const v1::SharedSpan&) { return BadRequest("no regions"); };
  const auto inputs = BatchInputs::Read(*request, model, no_regions, HostBytes::OnHeap);
  if (!inputs.ok()) return {std::string(inputs.status().message())};
  std::vector<std::string> items;
  BatchRequest batch;
  inputs->Fill(batch);
  for (const HostBytes& item : batch.item_inputs.at(0).data) {
    items.emplace_back(item.span().begin(), item.span().end());
  }
  return items;
}

constexpr char kFiles[] = "dtype: UINT8 shape: -1 image_file: true";
constexpr char kPairs[] = "dtype: INT16 shape: 2";
constexpr char kTwoPairs[] =
    "inputs { name: 'x' datatype: 'INT16' shape: [2, 2] contents { int_contents: [1, -2, 3, 256] } "
    "}";

TEST(InferWire, TypedContentsBecomeDenseBytes) {
  EXPECT_THAT(Items(kPairs, Wire(kTwoPairs)), ElementsAre("\1\0\xfe\xff"s, "\3\0\0\1"s));
  EXPECT_THAT(Items("dtype: FLOAT64",
                    Wire("inputs { name: 'x' datatype: 'FP64' contents { fp64_contents: 2 } }")),
              ElementsAre("\0\0\0\0\0\0\0\x40"s));
  EXPECT_THAT(Items("dtype: INT64", Wire("inputs { name: 'x' datatype: 'INT64' "
                                         "contents { int64_contents: -4294967295 } }")),
              ElementsAre("\1\0\0\0\xff\xff\xff\xff"s));
  EXPECT_THAT(Items("dtype: BOOL shape: 2", Wire("inputs { name: 'x' datatype: 'BOOL' shape: 2 "
                                                 "contents { bool_contents: [true, false] } }")),
              ElementsAre("\1\0"s));
  EXPECT_THAT(Items("dtype: BFLOAT16", Wire("inputs { name: 'x' datatype: 'BF16' "
                                            "contents { fp32_contents: 1 } }")),
              ElementsAre(HasSubstr("cannot hold BF16")));
  EXPECT_THAT(Items(kFiles, Wire("inputs { name: 'x' datatype: 'BYTES' shape: 2 "
                                 "contents { bytes_contents: ['ab', ''] } }")),
              ElementsAre("ab", ""));
}

TEST(InferWire, ElementsNeedNotBePacked) {
  std::string input =
      FromText<inference::InferTensor>("name: 'x' datatype: 'INT16' shape: 2").SerializeAsString();
  input += "\x2a\x04\x10\x05\x10\x06";
  std::string wire;
  AppendHeader(inference::ModelInferRequest::kInputsFieldNumber, input.size(), wire);
  EXPECT_THAT(Items(kPairs, wire + input), ElementsAre("\5\0\6\0"s));
}

TEST(InferWire, OnlyFormatsThatNeverEndInZeroLoseTheirPadding) {
  EXPECT_THAT(Items(kFiles, Wire(R"(inputs { name: 'x' datatype: 'UINT8' shape: [2, 6] }
                                    raw_input_contents: '\xff\xd8\0x\0\0II*\0\0\0')")),
              ElementsAre("\xff\xd8\0x"s, "II*\0\0\0"s));
}

TEST(InferWire, DataThatDisagreesWithItsDescriptionIsRefused) {
  const auto pairs = [](const std::string& rest) {
    return Items(kPairs, Wire("inputs { name: 'x' datatype: 'INT16' " + rest)).at(0);
  };
  EXPECT_THAT(pairs("shape: 2 contents { int_contents: [1, 2, 3] } }"), HasSubstr("more elements"));
  EXPECT_THAT(pairs("shape: 2 contents { int_contents: 1 } }"), HasSubstr("fewer elements"));
  EXPECT_THAT(pairs("shape: 2 contents { int_contents: [1, 40000] } }"),
              HasSubstr("40000 does not fit INT16"));
  EXPECT_THAT(pairs("shape: 2 contents { uint_contents: [1, 2] } }"), HasSubstr("in int_contents"));
  EXPECT_THAT(pairs("shape: 2 contents { int_contents: [1, 2] } } raw_input_contents: 'abcd'"),
              HasSubstr("cannot stand beside"));
  EXPECT_THAT(pairs("shape: 2 } raw_input_contents: 'abc'"), HasSubstr("has 3 bytes"));
  EXPECT_THAT(pairs("shape: 2 } raw_input_contents: ['abcd', '']"), HasSubstr("more entries"));
  EXPECT_THAT(pairs("shape: [-1, 2] }"), HasSubstr("must be INT16 [-1,2], not"));
  EXPECT_THAT(pairs("shape: [0, 2] }"), HasSubstr("batch axis is empty"));
  EXPECT_THAT(pairs("shape: [1025, 2] }"), HasSubstr("over max_batch_size"));

  const auto files = [](const std::string& rest) {
    return Items(kFiles, Wire("inputs { name: 'x' " + rest)).at(0);
  };
  EXPECT_THAT(files(R"(datatype: 'BYTES' shape: 1 } raw_input_contents: '\xff\xff\xff\xffx')"),
              HasSubstr("element 0 runs past the data"));
  EXPECT_THAT(files(R"(datatype: 'BYTES' shape: 2 } raw_input_contents: '\1\0\0\0x\0')"),
              HasSubstr("element 1 runs past the data"));
  EXPECT_THAT(
      files("datatype: 'UINT8' shape: [4, 4611686018427387904] contents { uint_contents: 1 } }"),
      HasSubstr("fewer elements"));
}

TEST(InferWire, PriorityAndTimeoutComeAsEitherKindOfInteger) {
  const auto with = [](const std::string& key, const std::string& value) {
    return FromText<inference::ModelInferRequest>(
               StrCat("parameters { key: '", key, "' value { ", value, " } }"))
        .parameters();
  };
  EXPECT_EQ(*PriorityOf({}), v1::RunRequest::NORMAL);
  EXPECT_EQ(*PriorityOf(with("priority", "uint64_param: 1")), v1::RunRequest::HIGH);
  EXPECT_EQ(*PriorityOf(with("priority", "int64_param: 2")), v1::RunRequest::NORMAL);
  EXPECT_EQ(*PriorityOf(with("priority", "int64_param: 3")), v1::RunRequest::LOW);
  EXPECT_FALSE(PriorityOf(with("priority", "string_param: 'high'")).ok());
  const Time now = Clock::now();
  EXPECT_EQ(*DeadlineOf({}, now), Time::max());
  EXPECT_EQ(*DeadlineOf(with("timeout", "int64_param: 2000"), now) - now,
            std::chrono::milliseconds(2));
  EXPECT_EQ(*DeadlineOf(with("timeout", StrCat("uint64_param: ", UINT64_MAX)), now), Time::max());
  EXPECT_FALSE(DeadlineOf(with("timeout", "int64_param: -1"), now).ok());
}

TEST(InferWire, WhatIsNotTensorBytesIsBounded) {
  const std::string large(2 * kMaxDescriptionBytes, 'x');
  auto request = FromText<inference::ModelInferRequest>(
      "inputs { name: 'x' datatype: 'BYTES' shape: 1 contents { bytes_contents: '' } }");
  request.mutable_inputs(0)->mutable_contents()->set_bytes_contents(0, large);
  EXPECT_TRUE(Items(kFiles, request.SerializeAsString()).at(0) == large);
  request.set_id(large);
  EXPECT_THAT(Items(kFiles, request.SerializeAsString()).at(0), HasSubstr("a fixed limit"));
  request.Clear();
  for (int i = 0; i < 10000; ++i) request.add_raw_input_contents();
  EXPECT_THAT(Items(kFiles, request.SerializeAsString()).at(0), HasSubstr("a fixed limit"));
}

TEST(InferWire, ADamagedMessageGivesAnErrorOrWholeItems) {
  google::protobuf::LogSilencer quiet;
  std::mt19937 random(6);
  const std::string whole = Wire(kTwoPairs);
  for (int round = 0; round < 5000; ++round) {
    std::string wire = whole;
    for (int i = 0; i <= round % 3; ++i) wire[random() % wire.size()] = static_cast<char>(random());
    const std::vector<std::string> items = Items(kPairs, wire);
    const bool refused = items.size() == 1 && items[0].size() > 16;
    ASSERT_TRUE(refused || testing::Value(items, testing::Each(testing::SizeIs(4)))) << round;
  }
}

}  // namespace
}  // namespace pixmill::triton
