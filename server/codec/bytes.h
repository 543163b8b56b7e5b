// Reading a file's bytes without passing their end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace pixmill::codec {

using Bytes = std::span<const uint8_t>;

// As much of that range as there is.
inline Bytes Slice(Bytes bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  bytes = bytes.subspan(std::min<uint64_t>(offset, bytes.size()));
  return bytes.first(std::min<uint64_t>(size, bytes.size()));
}

inline std::string_view TextOf(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::vector<uint8_t> CopyOf(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

inline bool HasTextAt(Bytes bytes, size_t offset, std::string_view text) {
  return TextOf(Slice(bytes, offset)).starts_with(text);
}

// These two give 0 for a number that is not all there.
inline uint64_t BigEndianAt(Bytes bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  if (offset > bytes.size() || size > bytes.size() - offset) return value;
  for (size_t i = 0; i < size; ++i) value = value << 8 | bytes[offset + i];
  return value;
}

inline uint64_t LittleEndianAt(Bytes bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  if (offset > bytes.size() || size > bytes.size() - offset) return value;
  for (size_t i = size; i-- > 0;) value = value << 8 | bytes[offset + i];
  return value;
}

inline void AppendBigEndian(uint64_t value, size_t size, std::vector<uint8_t>& bytes) {
  for (size_t i = size; i-- > 0;) bytes.push_back(static_cast<uint8_t>(value >> 8 * i));
}

}  // namespace pixmill::codec
