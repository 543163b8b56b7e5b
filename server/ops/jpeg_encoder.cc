#include "server/ops/jpeg_encoder.h"

#include <algorithm>

#include "kernels/jpeg_code.cl"
#include "server/base/checked.h"
#include "server/ops/image.h"
#include "server/plan/axes.h"

namespace pixmill {
namespace {

using codec::BaselineJpeg;

// The kernels count a file's bytes in 32 bits.
constexpr int64_t kMostPixels = int64_t{1} << 28;
// jpeg_code's, beside what it takes for each work-item.
constexpr int64_t kFixedLocalBytes = sizeof(JpegCodeTables::codes) + 64;
// A few blocks may take far more than the average.
constexpr int64_t kSpareSlotWords = 64;

// In the units of server/plan/work.h.
constexpr int64_t kWorkPerBlock = 2048;
constexpr int64_t kWorkPerPiece = 128;
constexpr int64_t kWorkPerByte = 16;

void AddCodes(const BaselineJpeg::Huffman& table, bool dc, uint* codes) {
  uint code = 0;
  int place = 0;
  for (int length = 1; length <= 16; ++length, code *= 2) {
    for (int i = 0; i < table.counts[length - 1]; ++i, ++code) {
      const int symbol = table.symbols[place++];
      const int run = dc ? kJpegDcRun : symbol / 16;
      const int size = symbol % 16;
      codes[run * kJpegSizes + size] = code << size << kJpegLengthBits | (length + size);
    }
  }
}

JpegCodeTables TablesOf(const BaselineJpeg& jpeg) {
  // More than a float's rounding, and too little to carry a quotient past a half.
  constexpr double kExcess = 1 + 0x1p-20;
  JpegCodeTables tables{};
  for (int c = 0; c < std::min(jpeg.component_count(), 2); ++c) {
    const BaselineJpeg::Component& component = jpeg.components[c];
    std::ranges::transform(component.steps, tables.reciprocals[c],
                           [](int step) { return static_cast<float>(kExcess / (8 * step)); });
    AddCodes(jpeg.dc_tables[component.dc_table], /*dc=*/true, tables.codes[c]);
    AddCodes(jpeg.ac_tables[component.ac_table], /*dc=*/false, tables.codes[c]);
  }
  return tables;
}

StatusOr<BaselineJpeg> Parse(std::vector<uint8_t> header) {
  header.push_back(1);  // A scan is never empty.
  if (const std::optional<BaselineJpeg> jpeg = codec::ReadBaselineJpeg(header)) return *jpeg;
  return absl::InternalError("libjpeg has written a header that is not baseline");
}

// The tuned work-group, or the largest whose local memory the device has.
int CodeGroup(const DeviceTraits& traits, int block_words) {
  int group = traits.Tuned("jpeg_encode.group");
  const int64_t bytes_per_item = 4 * (block_words + kJpegCoefficientWords) + 5;
  while (group > 32 && kFixedLocalBytes + group * bytes_per_item > traits.local_bytes) group -= 32;
  return group;
}

struct Pieces {
  View records;
  View slots;
};

Pieces RecordPieces(PlanBuilder& builder, const BaselineJpeg& jpeg, int quality, int64_t channels,
                    const View& pixels) {
  const int block_words = builder.traits().Tuned("jpeg_encode.block_words");
  const int group = CodeGroup(builder.traits(), block_words);
  const int across = jpeg.components[0].across;
  const int down = jpeg.components[0].down;
  const int64_t mcu_blocks = across * down + jpeg.component_count() - 1;
  const int64_t mcus_across = CeilDiv(jpeg.width, int64_t{8} * across);
  const int64_t mcus = mcus_across * CeilDiv(jpeg.height, int64_t{8} * down);
  const int64_t piece_mcus = std::min(group / mcu_blocks - 1, mcus);
  const int64_t count = CeilDiv(mcus, piece_mcus);
  const int64_t slot_words = std::min<int64_t>(
      piece_mcus * mcu_blocks * codec::MostJpegBytesPerBlock(quality) / 4 + kSpareSlotWords,
      int64_t{group} * block_words);

  Pieces pieces{builder.NewTensor(DataType::kUint8, {count, sizeof(JpegPiece)}),
                builder.NewTensor(DataType::kInt32, {count, slot_words})};
  const JpegCodeParams params{.mcus_across = DivisorOf(mcus_across),
                              .mcus = static_cast<int>(mcus),
                              .width = static_cast<int>(jpeg.width),
                              .height = static_cast<int>(jpeg.height),
                              .slot_words = static_cast<uint>(slot_words)};
  const Operand tables = builder.Constant(std::vector{TablesOf(jpeg)});
  builder.AddLaunch(
      Kernel("jpeg_code", group,
             {{"CHANNELS", channels},
              {"ACROSS", across},
              {"DOWN", down},
              {"BLOCK_WORDS", block_words},
              BytesInPtx(builder.traits())}),
      WithGroupWork(
          kWorkPerBlock * group,
          MakeRow(count, {Write(pieces.records), Write(pieces.slots), Read(pixels), tables},
                  params)));
  return pieces;
}

}  // namespace

int64_t EffortToEncode(const codec::Encoding& encoding, const TensorDesc& image) {
  const int64_t pixels = image.shape[0] * image.shape[1];
  const bool suits = encoding.format == codec::Format::kJpeg && !encoding.progressive &&
                     !encoding.optimize && pixels <= kMostPixels;
  return suits ? pixels : 0;
}

StatusOr<View> RecordJpegEncoder(PlanBuilder& builder, const codec::Encoding& encoding,
                                 const TensorDesc& image, const View& pixels) {
  ASSIGN_OR_RETURN(std::vector<uint8_t> header, codec::JpegHeaderFor(encoding, image));
  ASSIGN_OR_RETURN(const BaselineJpeg jpeg, Parse(header));
  const int64_t header_bytes = std::ssize(header);
  const auto [records, slots] =
      RecordPieces(builder, jpeg, encoding.quality, image.shape[2], pixels);
  const int64_t count = slots.shape[0];
  const int64_t slot_bytes = 4 * slots.shape[1];

  const View file = builder.NewTensor(DataType::kUint8, {header_bytes + count * slot_bytes});
  const View length = builder.NewTensor(DataType::kInt32, {1});
  const View failed = builder.NewTensor(DataType::kInt32, {1});
  builder.AddAttempt(failed);
  const JpegLayout layout{.pieces = static_cast<uint>(count),
                          .slot_words = static_cast<uint>(slots.shape[1]),
                          .header_bytes = static_cast<uint>(header_bytes),
                          .file_bytes = static_cast<uint>(file.shape[0])};
  const int join_group = builder.traits().Tuned("jpeg_encode.join_group");
  builder.AddLaunch(Kernel("jpeg_join", join_group),
                    WithGroupWork(kWorkPerPiece * RoundUp(count, join_group) + header_bytes,
                                  MakeRow(1,
                                          {Write(records), Read(slots), Write(file), Write(length),
                                           Write(failed), builder.Constant(std::move(header))},
                                          layout)));
  builder.AddLaunch(
      Kernel("jpeg_stuff", builder.traits().Tuned("jpeg_encode.stuff_group")),
      WithGroupWork(
          kWorkPerByte * slot_bytes,
          MakeRow(count, {Read(records), Read(slots), Write(file), Read(length)}, layout)));
  return builder.AddPrefix(file, length);
}

}  // namespace pixmill
