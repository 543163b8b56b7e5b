#include "server/rpc/wire.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/message_differencer.h>

#include <random>

#include "server/rpc/call_context.h"

namespace pixmill {
namespace {

using google::protobuf::util::MessageDifferencer;

v1::RunRequest Sample() {
  v1::RunRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      R"(id: "seven" priority: HIGH
         inputs { key: "x" value { dtype: UINT8 shape: [2, 3] data: "abcdef" quantization { scale: 2 } } }
         inputs { key: "" value { handle: "h" } }
         steps { warp { matrix: [1, 0, 0, 0, 1, 0] } } outputs { keep: true })",
      &request));
  return request;
}

// In slices of a few bytes, with the data put back into the message.
StatusOr<v1::RunRequest> Parse(const std::string& wire) {
  std::vector<grpc::Slice> slices;
  for (size_t at = 0; at <= wire.size(); at += 7) slices.emplace_back(wire.substr(at, 7));
  grpc::ByteBuffer buffer(slices.data(), slices.size());
  ASSIGN_OR_RETURN(Request request, ParseRequest(buffer));
  RETURN_IF_ERROR(request.read_data(HostBytes::OnHeap, request.data));
  for (auto& input : *request.message.mutable_inputs()) {
    const HostBytes& data = request.data[input.first];
    if (input.second.has_data()) input.second.set_data(data.data(), data.size());
  }
  return request.message;
}

TEST(WireTest, ReadsWhatProtobufReadsEvenFromDamagedMessages) {
  const std::string intact = Sample().SerializeAsString();
  EXPECT_TRUE(MessageDifferencer::Equals(Parse(intact + intact).value(), [] {
    v1::RunRequest twice = Sample();
    twice.MergeFrom(Sample());
    return twice;
  }()));

  const google::protobuf::LogSilencer quiet;
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string wire = intact;
    wire[random() % wire.size()] = static_cast<char>(random());
    if (i % 4 == 0) wire.resize(random() % wire.size());
    const StatusOr<v1::RunRequest> ours = Parse(wire);
    if (!ours.ok()) {
      ASSERT_EQ(ReasonOf(ours.status()), Reason::kBadRequest);
      continue;
    }
    v1::RunRequest theirs;
    ASSERT_TRUE(theirs.ParseFromString(wire)) << i;
    ASSERT_EQ(ours->DebugString(), theirs.DebugString()) << i;
    ++accepted;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(WireTest, OnlyTensorBytesMayBeLarge) {
  v1::RunRequest request = Sample();
  (*request.mutable_inputs())["x"].mutable_data()->resize(kMaxDescriptionBytes + 1);
  EXPECT_TRUE(Parse(request.SerializeAsString()).ok());
  request.mutable_id()->resize(kMaxDescriptionBytes + 1);
  EXPECT_EQ(ReasonOf(Parse(request.SerializeAsString()).status()), Reason::kOverLimit);
}

TEST(WireTest, AReplySharesItsLargeOutputsBytesAndLetsGoOfSmallOnes) {
  Reply reply;
  reply.message.set_id("seven");
  v1::RunResponse expected = reply.message;
  for (const size_t size : {0, 5, int{kLargestPacked}, 100000}) {
    reply.message.add_outputs()->add_shape(static_cast<int64_t>(size));
    reply.data.push_back(HostBytes::Adopt(std::vector<uint8_t>(size, 'p')));
    *expected.add_outputs() = *reply.message.outputs().rbegin();
    expected.mutable_outputs()->rbegin()->set_data(std::string(size, 'p'));
  }
  const uint8_t* large = reply.data.back().data();
  const auto batchs_results = std::make_shared<std::vector<uint8_t>>(kLargestPacked, 'p');
  reply.data[2] = {std::shared_ptr<uint8_t>(batchs_results, batchs_results->data()),
                   kLargestPacked};
  std::vector<grpc::Slice> slices;
  ASSERT_TRUE(SerializeReply(std::exchange(reply, {})).Dump(&slices).ok());
  EXPECT_EQ(batchs_results.use_count(), 1);
  EXPECT_EQ(slices.back().begin(), large);
  std::string wire;
  for (const grpc::Slice& slice : slices) wire.append(slice.begin(), slice.end());
  v1::RunResponse response;
  ASSERT_TRUE(response.ParseFromString(wire));
  EXPECT_TRUE(MessageDifferencer::Equals(response, expected));
}

TEST(WireTest, OnlyLoopbackAndUnixPeersAreLocal) {
  for (const char* peer : {"fd:9", "ipv4:127.0.0.1:5", "ipv6:%5B::1%5D:5"}) {
    EXPECT_TRUE(IsLocalPeer(peer)) << peer;
  }
  for (const char* peer : {"", "ipv4:192.0.2.127:5", "ipv6:%5B::12%5D:5", "ipv6:%5Bfd::1%5D:5"}) {
    EXPECT_FALSE(IsLocalPeer(peer)) << peer;
  }
}

}  // namespace
}  // namespace pixmill
