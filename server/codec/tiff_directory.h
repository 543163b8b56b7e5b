#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace pixmill::codec {

// A directory of tags in a TIFF file, or in a block that is laid out as one, such as EXIF. It is
// read where it lies. Whatever is past the end reads as 0.
class TiffDirectory {
 public:
  struct Entry {
    int tag = 0;
    int type = 0;
    uint64_t count = 0;
    // Of all the values. 0 for an unknown type, or for more than the file could hold.
    uint64_t bytes = 0;
    uint64_t offset = 0;
  };

  // The first.
  explicit TiffDirectory(std::span<const uint8_t> file);

  // Another in the same file.
  TiffDirectory At(uint64_t offset) const;
  TiffDirectory Next() const;

  uint64_t offset() const { return offset_; }
  // 0 if there is no such directory.
  int size() const { return size_; }
  Entry operator[](int index) const;
  std::optional<Entry> Find(int tag) const;
  // One of a tag's values. Nothing if it has too few, or they are not integers.
  std::optional<uint64_t> Number(int tag, uint64_t index = 0) const;
  // Empty if they are absent or cut short.
  std::span<const uint8_t> Values(int tag) const;

 private:
  uint64_t Read(uint64_t offset, size_t bytes) const;
  uint64_t EntryOffset(int index) const;

  std::span<const uint8_t> file_;
  bool big_endian_ = false;
  // Of an offset: 8 in BigTIFF.
  size_t word_ = 4;
  uint64_t offset_ = 0;
  int size_ = 0;
};

}  // namespace pixmill::codec
