// Reads JPEG, through libjpeg-turbo.
#include <algorithm>
#include <array>
#include <csetjmp>
#include <memory>
#include <optional>
#include <vector>

#include "server/codec/baseline_jpeg.h"
#include "server/codec/formats.h"
#include "server/codec/jpeg_huffman.h"
#include "server/codec/jpeg_progressive.h"
#include "server/codec/libjpeg.h"

namespace pixmill::codec {
namespace {

constexpr int64_t kRowsPerCall = 32;
// A shorter scan does not repay the making of JpegCodes' tables.
constexpr size_t kLongScanBytes = 4096;
constexpr std::array<JOCTET, 2> kEndMarker = {0xff, JPEG_EOI};

J_COLOR_SPACE SpaceOf(Color color) {
  switch (color) {
    case Color::kGray:
      return JCS_GRAYSCALE;
    case Color::kBgr:
      return JCS_EXT_BGR;
    case Color::kRgba:
      return JCS_EXT_RGBA;
    case Color::kBgra:
      return JCS_EXT_BGRA;
    default:
      return JCS_RGB;
  }
}

// In place, from four channels to three.
void CmykToRgb(uint8_t* pixels, int64_t count, bool inverted) {
  const uint32_t flip = inverted ? 255 : 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t black = pixels[4 * i + 3] ^ flip;
    for (int c = 0; c < 3; ++c) {
      pixels[3 * i + c] = static_cast<uint8_t>(LightThrough(pixels[4 * i + c] ^ flip, black, 255));
    }
  }
}

// Motion JPEG leaves out the standard's example tables: DC 0 and 1, then AC 0 and 1.
std::array<BaselineJpeg::Huffman, 4> ExampleTables() {
  JpegErrors errors;
  jpeg_compress_struct jpeg{.err = &errors};
  std::array<BaselineJpeg::Huffman, 4> tables;
  CatchJump(errors.landing, [&] {
    jpeg_create_compress(&jpeg);
    jpeg.in_color_space = JCS_RGB;
    jpeg.input_components = 3;
    jpeg_set_defaults(&jpeg);
    tables = {HuffmanOf(*jpeg.dc_huff_tbl_ptrs[0]), HuffmanOf(*jpeg.dc_huff_tbl_ptrs[1]),
              HuffmanOf(*jpeg.ac_huff_tbl_ptrs[0]), HuffmanOf(*jpeg.ac_huff_tbl_ptrs[1])};
  });
  jpeg_destroy_compress(&jpeg);
  return tables;
}

// Makes the checks that libjpeg leaves until it starts to decode; false if one fails.
bool CopyHuffman(const jpeg_decompress_struct& jpeg, bool dc, int number,
                 std::array<BaselineJpeg::Huffman, 2>& tables) {
  if (number < 0 || number > 1) return false;
  const JHUFF_TBL* given = dc ? jpeg.dc_huff_tbl_ptrs[number] : jpeg.ac_huff_tbl_ptrs[number];
  BaselineJpeg::Huffman& table = tables[number];
  table = given != nullptr ? HuffmanOf(*given) : ExampleTables()[dc ? number : 2 + number];
  int codes = 0;
  int unused = 1;
  for (const int count : table.counts) {
    codes += count;
    unused = 2 * unused - count;
    if (unused < 1) return false;  // No code may be all ones.
  }
  return codes <= std::ssize(table.symbols) && (!dc || std::ranges::max(table.symbols) <= 15);
}

bool CopyComponent(const jpeg_decompress_struct& jpeg, int index, BaselineJpeg& baseline) {
  const jpeg_component_info& info = jpeg.comp_info[index];
  if (jpeg.cur_comp_info[index] != &info || info.quant_tbl_no < 0 ||
      info.quant_tbl_no >= NUM_QUANT_TBLS || jpeg.quant_tbl_ptrs[info.quant_tbl_no] == nullptr) {
    return false;
  }
  BaselineJpeg::Component& component = baseline.components[index];
  // A lone component's MCU is one block, whatever its sampling.
  const bool alone = jpeg.num_components == 1;
  component = {alone ? 1 : info.h_samp_factor, alone ? 1 : info.v_samp_factor, info.dc_tbl_no,
               info.ac_tbl_no};
  std::ranges::copy(jpeg.quant_tbl_ptrs[info.quant_tbl_no]->quantval, component.steps.begin());
  return CopyHuffman(jpeg, true, info.dc_tbl_no, baseline.dc_tables) &&
         CopyHuffman(jpeg, false, info.ac_tbl_no, baseline.ac_tables);
}

bool HasUsualSampling(const BaselineJpeg& baseline) {
  const auto& [luma, second, third] = baseline.components;
  const bool whole = luma.across == second.across && luma.down == second.down;
  const bool halved = luma.across == 2 * second.across &&
                      (luma.down == second.down || luma.down == 2 * second.down);
  return (whole || halved) && second.across == third.across && second.down == third.down &&
         luma.across * luma.down + 2 * second.across * second.down <= D_MAX_BLOCKS_IN_MCU;
}

class Reader {
 public:
  explicit Reader(Bytes file) : file_(file) {
    jpeg_.err = &errors_;
    jpeg_.client_data = this;
    source_ = {.next_input_byte = file.data(),
               .bytes_in_buffer = file.size(),
               .init_source = [](j_decompress_ptr) {},
               .fill_input_buffer = OnEndOfFile,
               .skip_input_data = Skip,
               .resync_to_restart = jpeg_resync_to_restart,
               .term_source = [](j_decompress_ptr) {}};
    progress_.progress_monitor = OnProgress;
  }
  ~Reader() { jpeg_destroy_decompress(&jpeg_); }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  StatusOr<ImageInfo> ReadHeader() {
    RETURN_IF_ERROR(Call([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.src = &source_;
      jpeg_.progress = &progress_;
      jpeg_read_header(&jpeg_, TRUE);
      // libjpeg-turbo 2 refuses these two itself, but 3 reads their headers.
      if (IsLossless()) ERREXIT1(&jpeg_, JERR_SOF_UNSUPPORTED, errors_.frame_marker);
      if (jpeg_.data_precision != 8) ERREXIT1(&jpeg_, JERR_BAD_PRECISION, jpeg_.data_precision);
    }));
    if (jpeg_.jpeg_color_space == JCS_UNKNOWN) {
      return BadImage("a JPEG file of ", jpeg_.num_components, " channels is not supported");
    }
    const int channels = jpeg_.num_components;
    return ImageInfo{
        .format = Format::kJpeg,
        .width = jpeg_.image_width,
        .height = jpeg_.image_height,
        .orientation = JpegOrientation(file_),
        .model = channels == 1 ? Model::kGray : (channels == 3 ? Model::kRgb : Model::kCmyk),
        .stored_channels = channels};
  }

  Status ReadHeaderOfSize(int64_t width, int64_t height) {
    ASSIGN_OR_RETURN(const ImageInfo info, ReadHeader());
    return CheckSize({.width = width, .height = height}, info.width, info.height);
  }

  // After ReadHeader().
  std::optional<BaselineJpeg> AsBaseline() const {
    if (ran_out_ || HasSeveralScans() || jpeg_.arith_code != 0 || jpeg_.num_components > 3) {
      return std::nullopt;
    }
    using Space = BaselineJpeg::Space;
    BaselineJpeg baseline{.width = jpeg_.image_width,
                          .height = jpeg_.image_height,
                          .space = jpeg_.num_components == 1           ? Space::kGrey
                                   : jpeg_.jpeg_color_space == JCS_RGB ? Space::kRgb
                                                                       : Space::kYCbCr,
                          .restart_interval = static_cast<int>(jpeg_.restart_interval),
                          .scan_start = source_.next_input_byte - file_.data(),
                          .scan_bytes = static_cast<int64_t>(source_.bytes_in_buffer)};
    for (int c = 0; c < baseline.component_count(); ++c) {
      if (!CopyComponent(jpeg_, c, baseline)) return std::nullopt;
    }
    // So a scan that is whole without them is never one that DecodedZeroFill() refuses.
    while (baseline.scan_bytes > 0 && source_.next_input_byte[baseline.scan_bytes - 1] == 0) {
      --baseline.scan_bytes;
    }
    if (baseline.scan_bytes == 0 || !HasUsualSampling(baseline)) return std::nullopt;
    return baseline;
  }

  // After ReadHeader(). Has a faster decoder stand in for libjpeg's, if one suits the file. An
  // error of ReadPixels() then tells nothing, and it may read no more than this window.
  bool UseOwnDecoder(const Rectangle& window) {
    if (source_.bytes_in_buffer < kLongScanBytes) return false;
    if (jpeg_.progressive_mode != 0 && jpeg_.arith_code == 0) {
      progressive_.emplace(jpeg_, window);
    } else if (const std::optional<BaselineJpeg> baseline = AsBaseline()) {
      huffman_ = std::make_unique<JpegHuffmanDecoder>(*baseline, file_);
    }
    return progressive_ || huffman_ != nullptr;
  }

  // Fills the canvas with the pixels from (left, top) on.
  Status ReadPixels(const Canvas& canvas, int64_t left, int64_t top) {
    // libjpeg's grey is the Y channel, which is not the luma of the clipped RGB.
    converted_ = canvas.dtype == DataType::kUint8 && jpeg_.out_color_space != JCS_CMYK &&
                 !canvas.stored() && (canvas.color != Color::kGray || jpeg_.num_components == 1);
    if (converted_) jpeg_.out_color_space = SpaceOf(canvas.color);
    // This reads the whole of a file that has several scans.
    RETURN_IF_ERROR(Call([&] { jpeg_start_decompress(&jpeg_); }));
    if (!errors_.lenient && !HasEveryScan()) {
      return BadImage("the JPEG file is cut short: scans are missing");
    }
    if (huffman_ != nullptr) jpeg_.entropy->decode_mcu = DecodeMcu;

    if (converted_ && canvas.width == jpeg_.image_width && canvas.height == jpeg_.image_height) {
      RETURN_IF_ERROR(Call([&] {
        while (jpeg_.output_scanline < jpeg_.output_height) {
          ReadRows(canvas.At(0, jpeg_.output_scanline));
        }
      }));
    } else {
      std::vector<uint8_t> band(RowBytes() * kRowsPerCall);
      RETURN_IF_ERROR(Call([&] { ReadThrough(band.data(), canvas, left, top); }));
    }
    // An arithmetic decoder makes up missing bits without a warning.
    if ((ran_out_ && jpeg_.arith_code != 0) || DecodedZeroFill()) return CutShort();
    return OkStatus();
  }

  Status Salvage(const Canvas& canvas, int64_t left, int64_t top) {
    errors_.lenient = true;
    canvas.FillBlack(/*clear=*/false);
    const Status status = ReadPixels(canvas, left, top);
    const bool refused = jpeg_.input_scan_number > kMaxJpegScans || !canvas.Excuses(status);
    return refused ? status : OkStatus();
  }

 private:
  static Reader& Of(j_decompress_ptr jpeg) { return *static_cast<Reader*>(jpeg->client_data); }
  static Status CutShort() { return BadImage("the JPEG file is cut short"); }

  int64_t RowBytes() const { return int64_t{jpeg_.output_width} * jpeg_.output_components; }

  // Gives how many it read.
  int64_t ReadRows(uint8_t* first) {
    const int64_t wanted =
        std::min<int64_t>(kRowsPerCall, jpeg_.output_height - jpeg_.output_scanline);
    std::array<JSAMPROW, kRowsPerCall> rows{};
    for (int64_t i = 0; i < wanted; ++i) rows[i] = first + i * RowBytes();
    return jpeg_read_scanlines(&jpeg_, rows.data(), wanted);
  }

  // Gives the first column that libjpeg will make.
  int64_t KeepColumns(int64_t left, int64_t width) {
    // It upsamples the columns at a cut as if the image ended there.
    constexpr int64_t kMargin = 8;
    JDIMENSION first = std::max<int64_t>(left - kMargin, 0);
    JDIMENSION count = std::min<int64_t>(left + width + kMargin, jpeg_.output_width) - first;
    jpeg_crop_scanline(&jpeg_, &first, &count);
    return first;
  }

  void ReadThrough(uint8_t* band, const Canvas& canvas, int64_t left, int64_t top) {
    // libjpeg can spare the rest only the work after the Huffman codes. It is trusted to on
    // flawless files alone. Where scans are left out it smooths blocks, and differently at a cut.
    const bool sparing = huffman_ != nullptr || (progressive_ && HasEveryBit());
    if (sparing) left -= KeepColumns(left, canvas.width);
    if (sparing) jpeg_skip_scanlines(&jpeg_, top);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      // Skipping the last row too would leave a cut file unnoticed.
      if (sparing && jpeg_.output_scanline >= top + canvas.height) {
        jpeg_skip_scanlines(&jpeg_, jpeg_.output_height - 1 - jpeg_.output_scanline);
      }
      const int64_t first = jpeg_.output_scanline - top;
      if (sparing && TryReadInPlace(band, canvas, left, first)) continue;
      const int64_t end = std::min(first + ReadRows(band), canvas.height);
      for (int64_t y = std::max<int64_t>(first, 0); y < end; ++y) {
        PutRow(band + (y - first) * RowBytes() + left * jpeg_.output_components, canvas, y);
      }
    }
  }

  // Has libjpeg write row `y` where it belongs, which saves a tenth of the time. Its margins fall
  // on earlier pixels, which `spare` keeps meanwhile, and on later ones. False if not in the
  // canvas.
  bool TryReadInPlace(uint8_t* spare, const Canvas& canvas, int64_t left, int64_t y) {
    const int64_t margin = left * jpeg_.output_components;
    const int64_t start = y * canvas.row_bytes() - margin;
    if (!converted_ || start < 0 || start + RowBytes() > canvas.height * canvas.row_bytes()) {
      return false;
    }
    JSAMPROW row = canvas.pixels + start;
    std::copy_n(row, margin, spare);
    jpeg_read_scanlines(&jpeg_, &row, 1);
    std::copy_n(spare, margin, row);
    return true;
  }

  void PutRow(uint8_t* row, const Canvas& canvas, int64_t y) const {
    if (converted_) {
      std::copy_n(row, canvas.row_bytes(), canvas.At(0, y));
      return;
    }
    const bool cmyk = jpeg_.out_color_space == JCS_CMYK;
    if (cmyk && canvas.stored()) {
      const uint8_t flip = jpeg_.saw_Adobe_marker != 0 ? 255 : 0;
      std::transform(row, row + canvas.row_bytes(), canvas.At(0, y),
                     [flip](uint8_t ink) { return ink ^ flip; });
      return;
    }
    if (cmyk) CmykToRgb(row, canvas.width, jpeg_.saw_Adobe_marker != 0);
    canvas.Put(0, y, row, cmyk ? 3 : jpeg_.output_components, canvas.width);
  }

  // Supplies the end marker. If pixels are missing too, libjpeg then warns that it came early.
  static boolean OnEndOfFile(j_decompress_ptr jpeg) {
    Of(jpeg).ran_out_ = true;
    jpeg->src->next_input_byte = kEndMarker.data();
    jpeg->src->bytes_in_buffer = kEndMarker.size();
    return TRUE;
  }

  static void Skip(j_decompress_ptr jpeg, long count) {
    const size_t skipped = std::min<size_t>(std::max(count, 0L), jpeg->src->bytes_in_buffer);
    jpeg->src->next_input_byte += skipped;
    jpeg->src->bytes_in_buffer -= skipped;
  }

  static boolean DecodeMcu(j_decompress_ptr jpeg, JBLOCKROW* blocks) {
    // For rows that it skips, libjpeg gives no blocks.
    std::array<JBLOCKROW, D_MAX_BLOCKS_IN_MCU> unwanted;
    if (blocks == nullptr) {
      unwanted.fill(&Of(jpeg).unwanted_block_);
      blocks = unwanted.data();
    }
    if (!Of(jpeg).huffman_->DecodeMcu(blocks)) std::longjmp(Of(jpeg).errors_.landing, 1);
    return TRUE;
  }

  // Comes before each scan of a file that has several, among other times.
  static void OnProgress(j_common_ptr common) {
    Reader& self = *static_cast<Reader*>(common->client_data);
    const jpeg_decompress_struct& jpeg = self.jpeg_;
    if (jpeg.input_scan_number > kMaxJpegScans) std::longjmp(self.errors_.landing, 1);
    const bool at_scan = jpeg.inputctl->consume_input == jpeg.coef->consume_data;
    if (at_scan && self.progressive_ && !self.progressive_->DecodeScan()) {
      std::longjmp(self.errors_.landing, 1);
    }
  }

  template <typename Calls>
  Status Call(const Calls& calls) {
    if (CatchJump(errors_.landing, calls)) return OkStatus();
    if (jpeg_.input_scan_number > kMaxJpegScans) return TooManyScans();
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) return OutOfMemory();
    if (ran_out_) return CutShort();
    return BadImage("cannot decode the ", IsLossless() ? "lossless " : "",
                    "JPEG file: ", errors_.message.data());
  }

  bool IsLossless() const { return errors_.frame_marker % 4 == 3; }

  // Going by the first scan's header.
  bool HasSeveralScans() const {
    return jpeg_.progressive_mode != 0 || jpeg_.comps_in_scan < jpeg_.num_components;
  }

  // An encoder may leave out fine detail, but only the end marker shows that it meant to.
  bool HasEveryScan() const {
    if (jpeg_.input_scan_number == 1 && jpeg_.progressive_mode == 0) {
      return jpeg_.comps_in_scan == jpeg_.num_components;
    }
    for (int c = 0; c < jpeg_.num_components; ++c) {
      // A component gets its table with its first scan.
      if (jpeg_.comp_info[c].quant_table == nullptr) return false;
    }
    return jpeg_.progressive_mode == 0 || !ran_out_ || HasEveryBit();
  }

  // Of a progressive file.
  bool HasEveryBit() const {
    return std::all_of(jpeg_.coef_bits, jpeg_.coef_bits + jpeg_.num_components, [](auto& to_come) {
      return std::ranges::all_of(to_come, [](int bits) { return bits == 0; });
    });
  }

  // A broken download can keep its length, with zeros for the rest. Those decode without a fault,
  // but the image then ends in the midst of them.
  bool DecodedZeroFill() const {
    constexpr size_t kZerosRead = 32;  // Well over what libjpeg reads ahead.
    const size_t tail = source_.bytes_in_buffer + kZerosRead;
    return !ran_out_ && source_.bytes_in_buffer > 0 && tail <= file_.size() &&
           std::ranges::all_of(file_.last(tail), [](uint8_t byte) { return byte == 0; });
  }

  Bytes file_;
  JpegErrors errors_;
  jpeg_source_mgr source_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct jpeg_{};
  std::unique_ptr<JpegHuffmanDecoder> huffman_;
  std::optional<JpegProgressiveDecoder> progressive_;
  JBLOCK unwanted_block_{};
  // Whether libjpeg makes the canvas's kind of pixel.
  bool converted_ = false;
  bool ran_out_ = false;
};

}  // namespace

StatusOr<ImageInfo> ReadJpegInfo(Bytes file) { return Reader(file).ReadHeader(); }

StatusOr<ImageInfo> ReadJpegHeader(Bytes file, std::optional<BaselineJpeg>& baseline) {
  Reader reader(file);
  ASSIGN_OR_RETURN(const ImageInfo info, reader.ReadHeader());
  baseline = reader.AsBaseline();
  return info;
}

std::optional<BaselineJpeg> ReadBaselineJpeg(Bytes file) {
  std::optional<BaselineJpeg> baseline;
  ReadJpegHeader(file, baseline).IgnoreError();
  return baseline;
}

StatusOr<Cost> DecodeJpegCost(Bytes file, const Canvas& canvas) {
  ASSIGN_OR_RETURN(const Cost library, LibjpegCost(file));
  return library + Cost{canvas.lenient ? library.nanoseconds : 0, kRowsPerCall * canvas.width * 4};
}

Status DecodeJpeg(Bytes file, const Canvas& canvas) {
  return DecodeJpegPart(file, {Format::kJpeg, canvas.width, canvas.height}, 0, 0, canvas);
}

Status DecodeJpegPart(Bytes file, const ImageInfo& info, int64_t left, int64_t top,
                      const Canvas& canvas) {
  {
    Reader reader(file);
    RETURN_IF_ERROR(reader.ReadHeaderOfSize(info.width, info.height));
    const bool own = reader.UseOwnDecoder({left, top, canvas.width, canvas.height});
    if (Status status = reader.ReadPixels(canvas, left, top); status.ok() || !own) return status;
  }
  // libjpeg alone judges what is unusual, once the first reader's memory is free.
  Reader again(file);
  RETURN_IF_ERROR(again.ReadHeaderOfSize(info.width, info.height));
  return again.ReadPixels(canvas, left, top);
}

Status SalvageJpeg(Bytes file, int64_t left, int64_t top, const Canvas& canvas) {
  Reader reader(WithoutCutJpegSegment(file));
  RETURN_IF_ERROR(reader.ReadHeader().status());
  return reader.Salvage(canvas, left, top);
}

}  // namespace pixmill::codec
