#include "server/codec/jpeg_bits.h"

#include <algorithm>

namespace pixmill::codec {

// The marker must be the next in turn, and come straight after the byte that was read last.
bool JpegStream::Restart() {
  constexpr uint8_t kFirstRestartMarker = 0xd0;
  if (8 * chunk_bytes_ - bits_read_ >= 8 || rest_.size() < 2 || rest_[0] != 0xff ||
      rest_[1] != kFirstRestartMarker + next_restart_) {
    return false;
  }
  rest_ = rest_.subspan(2);
  at_marker_ = false;
  chunk_bytes_ = bits_read_ = 0;
  mcus_since_restart_ = 1;
  next_restart_ = (next_restart_ + 1) % 8;
  return true;
}

// Drops the bytes that were read, and fills the chunk as far as the next marker or the file's end.
void JpegStream::Unstuff() {
  chunk_bytes_ -= bits_read_ / 8;
  std::memmove(chunk_.data(), &chunk_[bits_read_ / 8], chunk_bytes_);
  bits_read_ %= 8;
  while (chunk_bytes_ < kChunkBytes && !at_marker_) {
    const size_t most = std::min<size_t>(rest_.size(), kChunkBytes - chunk_bytes_);
    const auto* found = static_cast<const uint8_t*>(std::memchr(rest_.data(), 0xff, most));
    const size_t plain = found != nullptr ? found - rest_.data() : most;
    std::memcpy(&chunk_[chunk_bytes_], rest_.data(), plain);
    chunk_bytes_ += static_cast<int>(plain);
    rest_ = rest_.subspan(plain);
    if (found != nullptr && rest_.size() >= 2 && rest_[1] == 0) {
      chunk_[chunk_bytes_++] = 0xff;
      rest_ = rest_.subspan(2);
    } else {
      at_marker_ = found != nullptr || rest_.empty();
    }
  }
  last_safe_start_ = &chunk_[at_marker_ ? chunk_bytes_ + 8 : chunk_bytes_ - kMaxMcuBytes];
}

}  // namespace pixmill::codec
