#include "server/codec/tiff_directory.h"

#include <tiffio.h>

#include <algorithm>

#include "server/codec/formats.h"

namespace pixmill::codec {

TiffDirectory::TiffDirectory(Bytes file) : file_(file), big_endian_(HasTextAt(file, 0, "MM")) {
  if (!big_endian_ && !HasTextAt(file, 0, "II")) return;
  if (Read(2, 2) == TIFF_VERSION_BIG) word_ = 8;
  *this = At(Read(word_, word_));
}

TiffDirectory TiffDirectory::At(uint64_t offset) const {
  TiffDirectory other = *this;
  other.offset_ = offset;
  const uint64_t stated = offset == 0 ? 0 : Read(offset, word_ == 8 ? 8 : 2);
  other.size_ = static_cast<int>(std::min<uint64_t>({stated, UINT16_MAX, file_.size() / 12}));
  return other;
}

TiffDirectory TiffDirectory::Next() const {
  return At(size_ == 0 ? 0 : Read(EntryOffset(size_), word_));
}

TiffDirectory::Entry TiffDirectory::operator[](int index) const {
  const uint64_t at = EntryOffset(index);
  Entry entry{static_cast<int>(Read(at, 2)), static_cast<int>(Read(at + 2, 2)),
              Read(at + 4, word_)};
  if (entry.type <= TIFF_IFD8 && entry.count <= file_.size()) {
    entry.bytes = entry.count * TIFFDataWidth(static_cast<TIFFDataType>(entry.type));
  }
  const uint64_t last_field = at + 4 + word_;
  entry.offset = entry.bytes <= word_ ? last_field : Read(last_field, word_);
  return entry;
}

std::optional<TiffDirectory::Entry> TiffDirectory::Find(int tag) const {
  for (int i = 0; i < size_; ++i) {
    if (Read(EntryOffset(i), 2) == static_cast<uint64_t>(tag)) return (*this)[i];
  }
  return std::nullopt;
}

std::optional<uint64_t> TiffDirectory::Number(int tag, uint64_t index) const {
  constexpr int kIntegers[] = {TIFF_SHORT, TIFF_LONG, TIFF_LONG8, TIFF_SSHORT,
                               TIFF_SLONG, TIFF_IFD,  TIFF_IFD8};
  const std::optional<Entry> entry = Find(tag);
  if (!entry || entry->bytes == 0 || index >= entry->count ||
      std::ranges::count(kIntegers, entry->type) == 0) {
    return std::nullopt;
  }
  const size_t width = entry->bytes / entry->count;
  return Read(entry->offset + index * width, width);
}

Bytes TiffDirectory::Values(int tag) const {
  const Entry entry = Find(tag).value_or(Entry());
  const Bytes values = Slice(file_, entry.offset, entry.bytes);
  return values.size() == entry.bytes ? values : Bytes();
}

uint64_t TiffDirectory::Read(uint64_t offset, size_t bytes) const {
  return big_endian_ ? BigEndianAt(file_, offset, bytes) : LittleEndianAt(file_, offset, bytes);
}

uint64_t TiffDirectory::EntryOffset(int index) const {
  return offset_ + (word_ == 8 ? 8 : 2) + index * (4 + 2 * word_);
}

}  // namespace pixmill::codec
