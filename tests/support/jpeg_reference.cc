#include "tests/support/jpeg_reference.h"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "server/codec/formats.h"
#include "server/codec/libjpeg.h"

namespace pixmill::samples {
namespace {

// The scans of one band, from its coarsest bit to its finest.
std::deque<jpeg_scan_info> ScansOfBand(jpeg_scan_info scan, std::mt19937& random) {
  std::deque<jpeg_scan_info> scans;
  for (scan.Al = static_cast<int>(random() % 4); scan.Al >= 0; scan.Ah = scan.Al--) {
    scans.push_back(scan);
  }
  return scans;
}

std::vector<jpeg_scan_info> RandomScans(int components, bool complete, std::mt19937& random) {
  std::vector<std::deque<jpeg_scan_info>> bands;
  for (int c = 0; c < components;) {
    const int count = random() % 2 == 0 ? components - c : 1;
    bands.push_back(ScansOfBand({count, {c, c + 1, c + 2, c + 3}, 0, 0}, random));
    c += count;
  }
  // Each component starts with DC.
  std::vector<jpeg_scan_info> scans;
  for (auto& band : bands) {
    scans.push_back(band.front());
    band.pop_front();
  }
  const size_t needed = scans.size();
  for (int c = 0; c < components; ++c) {
    for (int first = 1, last = 0; first < 64; first = last + 1) {
      last = std::min(first + static_cast<int>(random() % 128 >> random() % 5), 63);
      bands.push_back(ScansOfBand({1, {c}, first, last}, random));
    }
  }
  while (std::erase_if(bands, [](const auto& band) { return band.empty(); }), !bands.empty()) {
    auto& band = bands[random() % bands.size()];
    scans.push_back(band.front());
    band.pop_front();
  }
  if (!complete) scans.resize(needed + random() % (scans.size() - needed));
  return scans;
}

}  // namespace

LibjpegResult DecodeWithLibjpeg(const File& file) {
  codec::JpegErrors errors;
  errors.emit_message = [](j_common_ptr codec, int level) {
    constexpr std::array kHarmless = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                                      JWRN_NOT_SEQUENTIAL, JWRN_JPEG_EOF};
    if (level < 0 && std::ranges::count(kHarmless, codec->err->msg_code) == 0) {
      codec->err->error_exit(codec);
    }
  };
  jpeg_decompress_struct jpeg{.err = &errors};
  LibjpegResult result;
  result.refused = !codec::CatchJump(errors.landing, [&] {
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file.data(), file.size());
    jpeg_read_header(&jpeg, TRUE);
    jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    const size_t row_bytes = size_t{3} * jpeg.output_width;
    result.pixels.resize(row_bytes * jpeg.output_height);
    for (size_t at = 0; at < result.pixels.size(); at += row_bytes) {
      uint8_t* row = &result.pixels[at];
      jpeg_read_scanlines(&jpeg, &row, 1);
    }
  });
  jpeg_destroy_decompress(&jpeg);
  result.message = errors.message.data();
  return result;
}

File WithRandomScans(const File& file, bool complete, std::mt19937& random) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct from{.err = jpeg_std_error(&errors)};
  jpeg_create_decompress(&from);
  jpeg_mem_src(&from, file.data(), file.size());
  jpeg_read_header(&from, TRUE);
  jvirt_barray_ptr* coefficients = jpeg_read_coefficients(&from);

  jpeg_compress_struct to{.err = &errors};
  jpeg_create_compress(&to);
  uint8_t* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&to, &data, &size);
  jpeg_copy_critical_parameters(&from, &to);
  const std::vector<jpeg_scan_info> scans = RandomScans(from.num_components, complete, random);
  to.scan_info = scans.data();
  to.num_scans = static_cast<int>(scans.size());
  to.restart_interval = random() % 3 == 0 ? 1 + random() % 20 : 0;
  jpeg_write_coefficients(&to, coefficients);
  jpeg_finish_compress(&to);
  jpeg_destroy_compress(&to);
  jpeg_destroy_decompress(&from);
  File progressive(data, data + size);
  std::free(data);
  return progressive;
}

}  // namespace pixmill::samples
