// The standard's annex G describes the four kinds of scan.
#include "server/codec/jpeg_progressive.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "server/codec/jpeg_bits.h"

namespace pixmill::codec {
namespace {

using Component = JpegProgressiveDecoder::Component;
using Step = JpegCodes::Step;

JBLOCKROW RowOf(jpeg_decompress_struct& jpeg, const jpeg_component_info& component, size_t row) {
  return *jpeg.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&jpeg),
                                       jpeg.coef->coef_arrays[component.component_index], row, 1,
                                       TRUE);
}

[[gnu::always_inline]] inline bool DecodeDcScan(jpeg_decompress_struct& jpeg, JpegStream& stream) {
  const bool refines = jpeg.Ah != 0;
  const int shift = jpeg.Al;
  std::array<std::optional<JpegCodes>, MAX_COMPS_IN_SCAN> codes;
  for (int c = 0; c < jpeg.comps_in_scan && !refines; ++c) {
    codes[c].emplace(HuffmanOf(*jpeg.dc_huff_tbl_ptrs[jpeg.cur_comp_info[c]->dc_tbl_no]),
                     JpegCodes::Options{});
  }
  struct Place {
    JBLOCKROW next = nullptr;
    int stride = 0;
    int component = 0;
  };
  std::array<int, MAX_COMPS_IN_SCAN> dc{};
  JpegBitReader reader = stream.Reader();
  for (size_t y = 0; y < jpeg.MCU_rows_in_scan; ++y) {
    std::array<Place, D_MAX_BLOCKS_IN_MCU> places;
    size_t count = 0;
    for (int c = 0; c < jpeg.comps_in_scan; ++c) {
      const jpeg_component_info& info = *jpeg.cur_comp_info[c];
      for (int i = 0; i < info.MCU_blocks; ++i) {
        JBLOCKROW row = RowOf(jpeg, info, y * info.MCU_height + i / info.MCU_width);
        places[count++] = {row + i % info.MCU_width, info.MCU_width, c};
      }
    }
    for (size_t x = 0; x < jpeg.MCUs_per_row; ++x) {
      if (!stream.StartMcu(reader, [&] { dc = {}; })) return false;
      if (refines) reader.Fill();
      for (const auto& [first, stride, c] : std::span(places.data(), count)) {
        JCOEF& coefficient = first[x * stride][0];
        if (refines) {
          coefficient = static_cast<JCOEF>(coefficient | reader.window() >> 63 << shift);
          reader.Skip(1);
        } else {
          if (!reader.ReadDc(*codes[c], dc[c])) return false;
          coefficient = static_cast<JCOEF>(dc[c] << shift);
        }
      }
    }
  }
  return stream.Advance(reader);
}

// An AC scan's coefficients in each block, and the bit of their values that it gives.
struct Band {
  size_t first = 0;
  size_t last = 0;
  int shift = 0;

  uint64_t mask() const { return ~uint64_t{0} << first & ~uint64_t{0} >> (63 - last); }
};

// Where an AC scan has got to.
struct Cursor {
  JpegBitReader reader;
  // The blocks, from this one on, that get no more new coefficients.
  int ended_blocks = 0;
};

template <bool kWanted>
[[gnu::always_inline]] inline void Put(int value, size_t at, int shift, uint64_t& nonzero,
                                       JCOEF* block) {
  nonzero |= uint64_t{value != 0} << at;
  if constexpr (kWanted) block[kZigzag[at]] = static_cast<JCOEF>(value << shift);
}

// A block's part of the first scan of a band.
template <bool kWanted>
[[gnu::always_inline]] inline bool StartBlock(const JpegCodes& codes, const Band& band,
                                              Cursor& cursor, uint64_t& nonzero, JCOEF* block) {
  JpegBitReader& reader = cursor.reader;
  size_t at = band.first - 1;
  while (true) {
#pragma GCC unroll JpegBitReader::kStepsPerFill
    for (int i = 0; i < JpegBitReader::kStepsPerFill; ++i) {
      const Step& step = codes.Lookup(reader.window());
      const size_t bits = codes.LookupBits(reader.window());
      if (i == 0) reader.Fill();
      // One branch for a long code, a full band, and a pair whose second half is the next block's.
      if (at + step.last_distance > band.last) [[unlikely]] {
        reader.Fill();
        if (at == band.last) return true;
        const Step single = codes.Search(reader.window());
        at += single.last_distance;
        if (at > band.last) return false;
        const int value = single.LastValue(reader.window());
        reader.Skip(single.bits());
        if (single.ends_block) {
          cursor.ended_blocks = value;
          return true;
        }
        Put<kWanted>(value, at, band.shift, nonzero, block);
        if (at == band.last) return true;
        break;
      }
      const int value = step.LastValue(reader.window());
      reader.Skip(bits);
      Put<kWanted>(step.first_value, at + step.first_distance, band.shift, nonzero, block);
      if (step.ends_block) {
        cursor.ended_blocks = value;
        return true;
      }
      at += step.last_distance;
      Put<kWanted>(value, at, band.shift, nonzero, block);
    }
  }
}

// By eight bits of a mask.
struct Eights {
  constexpr Eights() {
    for (size_t mask = 0; mask < clear.size(); ++mask) {
      for (size_t bit = 0; bit < 8; ++bit) {
        if ((mask >> bit & 1) != 0) continue;
        set_before_clear[mask][clear[mask]] = bit - clear[mask];
        ++clear[mask];
      }
      set_in_each_byte[mask] = std::popcount(mask) * uint64_t{0x0101010101010101};
    }
  }

  // For each clear bit, how many set ones are lower.
  std::array<std::array<uint8_t, 8>, 256> set_before_clear{};
  std::array<uint64_t, 256> set_in_each_byte{};
  std::array<uint8_t, 256> clear{};
};
constexpr Eights kEights;

// A refining scan counts its runs in coefficients that are still zero, and sends one more bit of
// each other coefficient that a run passes. This list spares it the walk along the block.
// Coefficients outside the band count as zeros.
class Zeros {
 public:
  [[gnu::always_inline]] explicit Zeros(uint64_t earlier) {
    uint8_t* next = passed_.data();
    uint64_t passed = 0;  // In each byte.
#pragma GCC unroll 8
    for (int bit = 0; bit < 64; bit += 8) {
      const auto eight = static_cast<uint8_t>(earlier >> bit);
      const uint64_t counts = std::bit_cast<uint64_t>(kEights.set_before_clear[eight]) + passed;
      std::memcpy(next, &counts, sizeof(counts));
      next += kEights.clear[eight];
      passed += kEights.set_in_each_byte[eight];
    }
  }

  // How many of the earlier coefficients come before this zero.
  size_t PassedAt(size_t zero) const { return passed_[zero]; }

 private:
  std::array<uint8_t, 64> passed_;  // NOLINT(*-member-init): clearing it would take time.
};

// Appends up to 63 bits to `bits`. The reader has been filled, and has skipped at most 31 since.
[[gnu::always_inline]] inline void Append(size_t count, JpegBitReader& reader, uint64_t& bits) {
  constexpr size_t kAtOnce = 64 - 31 - JpegCodes::kIndexBits;
  const auto take = [&](size_t some) {
    bits = bits << some | reader.window() >> 1 >> (63 - some);
    reader.Skip(some);
  };
  for (; count > kAtOnce; count -= kAtOnce) [[unlikely]] {
      take(kAtOnce);
      reader.Fill();
    }
  take(count);
}

// A block's part of a later scan.
template <bool kWanted>
[[gnu::always_inline]] inline bool RefineBlock(const JpegCodes& codes, const Band& band,
                                               Cursor& cursor, uint64_t& nonzero, JCOEF* block) {
  JpegBitReader& reader = cursor.reader;
  const uint64_t earlier = nonzero & band.mask();
  const size_t earlier_count = std::popcount(earlier);
  // The further bits of the earlier coefficients that have been passed, the last one's lowest.
  uint64_t further = 0;
  size_t passed = 0;
  if (cursor.ended_blocks == 0) {
    const Zeros zeros(earlier);
    const size_t last_zero = band.last - earlier_count;
    size_t zero = band.first - 1;
    const auto take = [&](const Step& step, size_t bits) __attribute__((always_inline)) {
      const int value = step.LastValue(reader.window());
      reader.Skip(bits);
      zero += step.last_distance;
      const size_t now_passed = zeros.PassedAt(zero);
      Append(now_passed - passed, reader, further);
      passed = now_passed;
      Put<kWanted>(value, zero + passed, band.shift, nonzero, block);
    };
    while (true) {
      const Step& step = codes.Lookup(reader.window());
      const size_t bits = codes.LookupBits(reader.window());
      reader.Fill();
      if (!step.ends_block && zero + step.last_distance <= last_zero) [[likely]] {
        take(step, bits);
        continue;
      }
      if (zero + passed == band.last) break;
      const Step single = bits != 0 ? step : codes.Search(reader.window());
      if (single.ends_block) {
        cursor.ended_blocks = single.LastValue(reader.window());
        reader.Skip(single.bits());
        break;
      }
      if (zero + single.last_distance > last_zero) return false;
      take(single, single.bits());
    }
  }
  reader.Fill();
  Append(earlier_count - passed, reader, further);
  if constexpr (kWanted) {
    further = further << 1 << (63 - earlier_count);
    for (uint64_t left = earlier; further != 0; left &= left - 1, further <<= 1) {
      JCOEF& coefficient = block[kZigzag[std::countr_zero(left)]];
      const int sign = coefficient >> 15;
      const int bit = static_cast<int>(further >> 63) << band.shift;
      coefficient = static_cast<JCOEF>(coefficient + ((bit ^ sign) - sign));
    }
  }
  return true;
}

template <bool kRefines, bool kWanted>
[[gnu::always_inline]] inline bool DecodeBlocks(const JpegCodes& codes, const Band& band,
                                                JpegStream& stream, Cursor& cursor,
                                                std::span<uint64_t> masks, JBLOCKROW blocks) {
  for (size_t x = 0; x < masks.size(); ++x) {
    if (!stream.StartMcu(cursor.reader, [&] { cursor.ended_blocks = 0; })) return false;
    uint64_t nonzero = masks[x];
    if constexpr (kRefines) {
      if (!RefineBlock<kWanted>(codes, band, cursor, nonzero, blocks[x])) return false;
    } else if (cursor.ended_blocks == 0) {
      if (!StartBlock<kWanted>(codes, band, cursor, nonzero, blocks[x])) return false;
    }
    masks[x] = nonzero;
    cursor.ended_blocks = std::max(cursor.ended_blocks - 1, 0);
  }
  return true;
}

template <bool kRefines>
[[gnu::always_inline]] inline bool DecodeAcScan(jpeg_decompress_struct& jpeg, Component& component,
                                                JpegStream& stream) {
  const jpeg_component_info& info = *jpeg.cur_comp_info[0];
  const Band band{static_cast<size_t>(jpeg.Ss), static_cast<size_t>(jpeg.Se), jpeg.Al};
  // With more bits a value could overflow to zero.
  const JpegCodes codes(
      HuffmanOf(*jpeg.ac_huff_tbl_ptrs[info.ac_tbl_no]),
      {.paired = !kRefines, .ends_many = true, .most_value_bits = kRefines ? 1 : 15 - band.shift});
  const int64_t width = info.width_in_blocks;
  const Rectangle& wanted = component.wanted;
  Cursor cursor{stream.Reader()};
  for (int64_t y = 0; y < info.height_in_blocks; ++y) {
    JBLOCKROW blocks = RowOf(jpeg, info, y);
    const bool in_window = y >= wanted.top && y < wanted.top + wanted.height;
    const std::array<int64_t, 4> edges = {0, wanted.left,
                                          wanted.left + (in_window ? wanted.width : 0), width};
    for (size_t part = 0; part < 3; ++part) {
      const int64_t x = edges[part];
      const auto masks = std::span(component.nonzero).subspan(y * width + x, edges[part + 1] - x);
      const bool decoded =
          part == 1 ? DecodeBlocks<kRefines, true>(codes, band, stream, cursor, masks, blocks + x)
                    : DecodeBlocks<kRefines, false>(codes, band, stream, cursor, masks, blocks + x);
      if (!decoded) return false;
    }
  }
  return stream.Advance(cursor.reader);
}

[[gnu::always_inline]] inline bool DecodeAnyScan(jpeg_decompress_struct& jpeg, Component& first,
                                                 JpegStream& stream) {
  if (jpeg.Ss == 0) return DecodeDcScan(jpeg, stream);
  return jpeg.Ah == 0 ? DecodeAcScan<false>(jpeg, first, stream)
                      : DecodeAcScan<true>(jpeg, first, stream);
}

#ifdef __x86_64__
// Not target_clones, whose resolver runs before a sanitizer is ready.
[[gnu::target("bmi,bmi2,popcnt")]] bool DecodeWithBmi2(jpeg_decompress_struct& jpeg,
                                                       Component& first, JpegStream& stream) {
  return DecodeAnyScan(jpeg, first, stream);
}
#endif

bool DecodeOnThisCpu(jpeg_decompress_struct& jpeg, Component& first, JpegStream& stream) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    return DecodeWithBmi2(jpeg, first, stream);
  }
#endif
  return DecodeAnyScan(jpeg, first, stream);
}

// The first and the number of the blocks that make these pixels, along one axis.
std::pair<int64_t, int64_t> BlocksFor(int64_t first, int64_t pixels, int sampling,
                                      int most_sampling, int64_t blocks) {
  // Upsampling reads one more sample on either side.
  const int64_t low = std::max<int64_t>(first * sampling / most_sampling - 1, 0) / 8;
  const int64_t high = ((first + pixels - 1) * sampling / most_sampling + 1) / 8;
  return {low, std::min(high + 1, blocks) - low};
}

}  // namespace

JpegProgressiveDecoder::JpegProgressiveDecoder(jpeg_decompress_struct& jpeg,
                                               const Rectangle& window)
    : jpeg_(&jpeg) {
  for (const jpeg_component_info& info : std::span(jpeg.comp_info, jpeg.num_components)) {
    const auto [left, width] = BlocksFor(window.left, window.width, info.h_samp_factor,
                                         jpeg.max_h_samp_factor, info.width_in_blocks);
    const auto [top, height] = BlocksFor(window.top, window.height, info.v_samp_factor,
                                         jpeg.max_v_samp_factor, info.height_in_blocks);
    components_.push_back(
        {{left, top, width, height},
         std::vector<uint64_t>(size_t{info.width_in_blocks} * info.height_in_blocks)});
  }
}

// False unless the scan gives the very next bits of its coefficients. libjpeg lets some come twice.
bool JpegProgressiveDecoder::NoteProgress() {
  for (const jpeg_component_info* info : std::span(jpeg_->cur_comp_info, jpeg_->comps_in_scan)) {
    for (int k = jpeg_->Ss; k <= jpeg_->Se; ++k) {
      uint8_t& progress = components_[info->component_index].progress[k];
      if (progress != (jpeg_->Ah == 0 ? 0 : jpeg_->Ah + 1)) return false;
      progress = jpeg_->Al + 1;
    }
  }
  return true;
}

bool JpegProgressiveDecoder::DecodeScan() {
  jpeg_decompress_struct& jpeg = *jpeg_;
  jpeg_source_mgr& source = *jpeg.src;
  JpegStream stream({source.next_input_byte, source.bytes_in_buffer},
                    static_cast<int>(jpeg.restart_interval));
  Component& first = components_[jpeg.cur_comp_info[0]->component_index];
  if (!NoteProgress() || !DecodeOnThisCpu(jpeg, first, stream)) return false;

  // Leaves libjpeg as its own reading would have.
  source.next_input_byte = stream.rest().data();
  source.bytes_in_buffer = stream.rest().size();
  jpeg.input_iMCU_row = jpeg.total_iMCU_rows;
  jpeg.master->last_good_iMCU_row = jpeg.total_iMCU_rows - 1;
  jpeg.inputctl->finish_input_pass(&jpeg);
  return true;
}

}  // namespace pixmill::codec
