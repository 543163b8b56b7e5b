#pragma once

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <numeric>

#include "server/codec/baseline_jpeg.h"

// jpeglib.h needs <cstdio> before it, and the other two need jpeglib.h.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
#include <jpegint.h>
// clang-format on

namespace pixmill::codec {

// Turns libjpeg's errors, and its warnings of lost pixels, into a jump to `landing`.
struct JpegErrors : jpeg_error_mgr {
  JpegErrors() : jpeg_error_mgr() {
    jpeg_std_error(this);
    error_exit = OnError;
    emit_message = OnMessage;
  }

  [[noreturn]] static void OnError(j_common_ptr codec) {
    auto* self = static_cast<JpegErrors*>(codec->err);
    if (self->msg_code == JERR_SOF_UNSUPPORTED) self->frame_marker = self->msg_parm.i[0];
    self->format_message(codec, self->message.data());
    std::longjmp(self->landing, 1);
  }

  static void OnMessage(j_common_ptr codec, int level) {
    const int code = codec->err->msg_code;
    if (code == JTRC_SOF)
      static_cast<JpegErrors*>(codec->err)->frame_marker = codec->err->msg_parm.i[0];
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless && !static_cast<JpegErrors*>(codec->err)->lenient) OnError(codec);
  }

  std::jmp_buf landing{};
  // Lets every warning pass.
  bool lenient = false;
  // The code of the file's start-of-frame marker, which only libjpeg's messages give away.
  int frame_marker = 0;
  std::array<char, JMSG_LENGTH_MAX> message{};
};

inline BaselineJpeg::Huffman HuffmanOf(const JHUFF_TBL& table) {
  BaselineJpeg::Huffman copy;
  std::copy_n(table.bits + 1, copy.counts.size(), copy.counts.begin());
  const size_t count = std::accumulate(copy.counts.begin(), copy.counts.end(), size_t{0});
  std::copy_n(table.huffval, std::min(count, copy.symbols.size()), copy.symbols.begin());
  return copy;
}

}  // namespace pixmill::codec
