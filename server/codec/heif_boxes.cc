#include "server/codec/heif_boxes.h"

#include <algorithm>

#include "server/codec/coded_pictures.h"

namespace pixmill::codec {
namespace {

// A photo of 200 megapixels has about 800 tiles. The libraries look items up one by one.
constexpr size_t kMostItems = 4096;
constexpr int64_t kMostEntries = 1 << 16;
constexpr int kMostTracks = 16;
constexpr int kMostParameterSets = 16;
constexpr int kDeepestComposition = 4;
// The version and flags that many boxes start with.
constexpr size_t kVersionBytes = 4;

// Big-endian fields, one after another. Past the end they are 0.
class Fields {
 public:
  explicit Fields(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

  Bytes TakeBytes(size_t size) {
    const Bytes taken = Slice(rest_, 0, size);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  uint64_t Take(size_t size) { return BigEndianAt(TakeBytes(size), 0, size); }
  // An item's number or a count, which later versions of a box widen.
  uint32_t TakeNumber(bool wide) { return Take(wide ? 4 : 2); }
  uint64_t TakeVersion() { return Take(kVersionBytes) >> 24; }
  std::string_view TakeText() {
    const std::string_view text = TextOf(TakeBytes(TextOf(rest_).find('\0')));
    TakeBytes(1);
    return text;
  }

 private:
  Bytes rest_;
};

// All items together may hold this much. They can share their bytes, and metadata is inflated.
int64_t ItemBytesAllowed(Bytes file) { return 2 * std::ssize(file) + (4 << 20); }

// In whole blocks of the largest size, and small enough for sums of many.
int64_t PaddedPixels(uint64_t width, uint64_t height) {
  const auto side = [](uint64_t length) {
    return RoundUp(static_cast<int64_t>(std::min<uint64_t>(length, 1 << 19)), 64);
  };
  return side(width) * side(height);
}

void AddPart(Bytes stream, int64_t pictures, int64_t picture_pixels, HeifLoad& load) {
  // More than a host could decode, but little enough for the costs' sums.
  constexpr int64_t kMostPixels = int64_t{1} << 48;
  const int64_t pixels =
      std::min(SaturatingMultiply(std::max<int64_t>(pictures, 1), picture_pixels), kMostPixels);
  ++load.parts;
  load.coded_bytes += std::ssize(stream);
  load.coded_pixels = std::min(load.coded_pixels + pixels, kMostPixels);
  load.most_coded_pixels = std::max(load.most_coded_pixels, pixels);
  load.largest_picture = std::max(load.largest_picture, picture_pixels);
}

bool IsAlpha(std::string_view auxiliary_type) {
  return auxiliary_type.ends_with(":alpha") || auxiliary_type.ends_with(":auxid:1");
}

}  // namespace

bool HeifBoxes::TakeBox(Bytes& rest, Box& box) {
  if (rest.size() < 8) return false;
  uint64_t size = BigEndianAt(rest, 0, 4);
  const size_t header_bytes = size == 1 ? 16 : 8;
  if (size <= 1) size = size == 0 ? rest.size() : BigEndianAt(rest, 8, 8);
  if (size < header_bytes) return false;
  const Bytes whole = Slice(rest, 0, size);
  box = {TextOf(rest.subspan(4, 4)), Slice(whole, header_bytes), whole};
  rest = rest.subspan(whole.size());
  return true;
}

HeifBoxes::Box HeifBoxes::FindBox(Bytes boxes, std::string_view type) {
  for (Box box; TakeBox(boxes, box);) {
    if (box.type == type) return box;
  }
  return {};
}

int64_t HeifHeaderBytes(Bytes file) {
  // libheif makes an object of each box, however short. It holds each item of metadata, and may be
  // given a copy of the file.
  constexpr int64_t kBytesPerTableByte = 48;
  int64_t bytes = 5 * std::ssize(file);
  for (HeifBoxes::Box box; HeifBoxes::TakeBox(file, box);) {
    const bool is_table = box.type == "meta" || box.type == "moov" || box.type == "ftyp";
    bytes += kBytesPerTableByte * (is_table ? std::ssize(box.whole) : 8);
  }
  return bytes;
}

StatusOr<HeifBoxes> HeifBoxes::Read(Bytes file, Format format) {
  HeifBoxes boxes(file, format);
  int metas = 0;
  int movies = 0;
  boxes.cut_short_ = true;
  for (Box box; TakeBox(file, box);) {
    if (!boxes.Admit()) return boxes.TooIntricate();
    if (box.type == "meta" && ++metas == 1) RETURN_IF_ERROR(boxes.ReadMeta(box.body));
    if (box.type == "moov" && ++movies == 1) RETURN_IF_ERROR(boxes.ReadTracks(box.body));
    if (box.type == "mdat") boxes.cut_short_ = BigEndianAt(box.whole, 0, 4) > box.whole.size();
  }
  if (metas > 1 || movies > 1) return boxes.Failure("it has two indexes");
  if (format == Format::kHeic && metas == 0 && movies == 1) {
    return BadImage("a HEIC sequence without a still image is not supported");
  }
  return boxes;
}

bool HeifBoxes::Admit() { return ++entries_ <= kMostEntries && items_.size() <= kMostItems; }

Status HeifBoxes::TooIntricate() const {
  return BadImage("the ", FormatName(format_), " file has far more parts than an image needs");
}

Status HeifBoxes::Failure(std::string_view message) const {
  if (cut_short_) return BadImage("the ", FormatName(format_), " file is cut short");
  return BadImage("cannot decode the ", FormatName(format_), " file: ", Quote(message));
}

Status HeifBoxes::ReadMeta(Bytes meta) {
  const Bytes boxes = Slice(meta, kVersionBytes);
  Fields primary(FindBox(boxes, "pitm").body);
  primary_ = primary.TakeNumber(primary.TakeVersion() > 0);
  ReadTypes(FindBox(boxes, "iinf").body);
  ReadPlaces(FindBox(boxes, "iloc").body, FindBox(boxes, "idat").body);
  ReadProperties(FindBox(boxes, "iprp").body);
  handler_ = FindBox(boxes, "hdlr");
  reference_box_ = FindBox(boxes, "iref");
  ReadReferences();
  constexpr int64_t kMostInflation = 1032;
  int64_t bytes = 0;
  for (const auto& [id, item] : items_) {
    for (const Bytes extent : item.extents) {
      bytes += std::ssize(extent) * (item.deflated ? kMostInflation : 1);
    }
  }
  return Admit() && bytes <= ItemBytesAllowed(file_) ? OkStatus() : TooIntricate();
}

void HeifBoxes::ReadTypes(Bytes iinf) {
  Fields list(iinf);
  list.TakeNumber(list.TakeVersion() > 0);
  Bytes rest = list.rest();
  for (Box box; TakeBox(rest, box) && Admit();) {
    Fields fields(box.body);
    Item& item = items_[fields.TakeNumber(fields.TakeVersion() > 2)];
    fields.Take(2);  // Its protection.
    item.type = TextOf(fields.TakeBytes(4));
    fields.TakeText();  // Its name.
    fields.TakeText();  // Its media type.
    item.deflated = item.deflated || (item.type == "mime" && !fields.TakeText().empty());
  }
}

void HeifBoxes::ReadPlaces(Bytes iloc, Bytes idat) {
  Fields fields(iloc);
  const uint64_t version = fields.TakeVersion();
  // Four bits each: the bytes of an offset, a length, a base offset and an index.
  const uint64_t sizes = fields.Take(2);
  const auto take = [&](int shift) { return fields.Take(sizes >> shift & 15); };
  for (uint32_t count = fields.TakeNumber(version > 1); count > 0 && !fields.empty() && Admit();
       --count) {
    Item& item = items_[fields.TakeNumber(version > 1)];
    const Bytes source = version > 0 && fields.Take(2) % 16 == 1 ? idat : file_;
    fields.Take(2);  // Which file.
    const uint64_t base = take(4);
    for (uint64_t extents = fields.Take(2); extents > 0 && Admit(); --extents) {
      if (version > 0) take(0);
      const uint64_t offset = base + take(12);
      const uint64_t length = take(8);
      item.extents.push_back(Slice(source, offset, length == 0 ? source.size() : length));
    }
  }
}

void HeifBoxes::ReadProperties(Bytes iprp) {
  Bytes rest = FindBox(iprp, "ipco").body;
  for (Box box; TakeBox(rest, box) && Admit();) properties_.push_back(box);
  for (Box box; TakeBox(iprp, box) && Admit();) {
    if (box.type != "ipma") continue;
    Fields fields(box.body);
    const uint64_t version_and_flags = fields.Take(kVersionBytes);
    const bool wide = version_and_flags % 2 == 1;
    for (uint64_t count = fields.Take(4); count > 0 && !fields.empty() && Admit(); --count) {
      Item& item = items_[fields.TakeNumber(version_and_flags >> 24 > 0)];
      for (uint64_t links = fields.Take(1); links > 0 && Admit(); --links) {
        // The highest bit is a flag, and 0 means none.
        const uint64_t number = wide ? fields.Take(2) & 0x7fff : fields.Take(1) & 0x7f;
        if (number > 0 && number <= properties_.size()) item.properties.push_back(number - 1);
      }
    }
  }
}

void HeifBoxes::ReadReferences() {
  Fields list(reference_box_.body);
  const bool wide = list.TakeVersion() > 0;
  Bytes rest = list.rest();
  for (Box box; TakeBox(rest, box) && Admit();) {
    Fields fields(box.body);
    Reference& reference = references_.emplace_back(Reference{box.type, fields.TakeNumber(wide)});
    Item& from = items_[reference.from];
    Fields auxiliary(box.type == "auxl" ? Slice(Property(from, "auxC"), kVersionBytes, 99)
                                        : Bytes());
    const bool is_alpha = IsAlpha(auxiliary.TakeText());
    for (uint64_t count = fields.Take(2); count > 0 && !fields.empty() && Admit(); --count) {
      const uint32_t id = reference.to.emplace_back(fields.TakeNumber(wide));
      Item& to = items_[id];
      if (box.type == "dimg") from.inputs.push_back(id);
      if (is_alpha) to.inputs.push_back(reference.from);
    }
  }
}

Status HeifBoxes::ReadTracks(Bytes moov) {
  if (format_ != Format::kAvif) return OkStatus();
  int tracks = 0;
  for (Box track; TakeBox(moov, track);) {
    if (track.type != "trak") continue;
    if (++tracks > kMostTracks) return TooIntricate();
    RETURN_IF_ERROR(HeifBoxes(file_, format_).ReadMeta(FindBox(track.body, "meta").body));
    Bytes table = track.body;
    for (const char* type : {"mdia", "minf", "stbl"}) table = FindBox(table, type).body;
    const Bytes offsets = FindBox(table, "stco").body;
    const uint64_t offset = offsets.empty() ? BigEndianAt(FindBox(table, "co64").body, 8, 8)
                                            : BigEndianAt(offsets, 8, 4);
    // One size for all frames, or else a count and a list.
    const Bytes sizes = FindBox(table, "stsz").body;
    const Bytes stream =
        Slice(file_, offset, BigEndianAt(sizes, BigEndianAt(sizes, 4, 4) != 0 ? 4 : 12, 4));
    // The header ends with the width and the height, each with two bytes of fraction.
    const Bytes header = FindBox(track.body, "tkhd").body;
    const size_t at = BigEndianAt(header, 0, 1) == 0 ? 76 : 88;
    const int64_t pixels = PaddedPixels(BigEndianAt(header, at, 2), BigEndianAt(header, at + 4, 2));
    // A track of sound or text has no size.
    if (pixels > 0) RETURN_IF_ERROR(AddAv1(stream, pixels, tracks_));
  }
  return OkStatus();
}

Bytes HeifBoxes::Property(const Item& item, std::string_view type) const {
  // No item has more, unless the file lists it twice.
  for (size_t i = 0; i < std::min<size_t>(item.properties.size(), 255); ++i) {
    if (properties_[item.properties[i]].type == type) return properties_[item.properties[i]].body;
  }
  return {};
}

StatusOr<HeifLoad> HeifBoxes::Load() const {
  HeifLoad load = tracks_;
  int64_t visits = 0;
  if (items_.contains(primary_)) RETURN_IF_ERROR(Add(primary_, 0, visits, load));
  return load;
}

Status HeifBoxes::AddAv1(Bytes stream, int64_t picture_pixels, HeifLoad& load) const {
  const std::optional<int64_t> pictures = CountAv1Pictures(stream);
  if (!pictures) return Failure("its pixels are damaged");
  AddPart(stream, *pictures, picture_pixels, load);
  return OkStatus();
}

Status HeifBoxes::Add(uint32_t id, int depth, int64_t& visits, HeifLoad& load) const {
  if (depth > kDeepestComposition || ++visits > int64_t{2 * kMostItems} ||
      load.coded_bytes > 8 * ItemBytesAllowed(file_)) {
    return TooIntricate();
  }
  const Item& item = items_.at(id);
  {
    std::vector<uint8_t> joined;
    for (size_t i = 0; item.extents.size() > 1 && i < item.extents.size(); ++i) {
      joined.insert(joined.end(), item.extents[i].begin(), item.extents[i].end());
    }
    const Bytes data = item.extents.size() == 1 ? item.extents[0] : joined;
    if (item.type == "av01" && format_ == Format::kAvif) {
      const Bytes size = Property(item, "ispe");
      RETURN_IF_ERROR(
          AddAv1(data, PaddedPixels(BigEndianAt(size, 4, 4), BigEndianAt(size, 8, 4)), load));
    } else if (item.type == "hvc1" && format_ == Format::kHeic) {
      const Bytes configuration = Property(item, "hvcC");
      const HevcPictures pictures = FindHevcPictures(configuration, data);
      if (pictures.parameter_sets > kMostParameterSets) return TooIntricate();
      AddPart(data, pictures.count, pictures.pixels, load);
      load.coded_bytes += std::ssize(configuration);
    } else if (item.type == "grid" || item.type == "iovl") {
      // The size follows a count of rows and columns, or a colour.
      Fields size(Slice(data, item.type == "grid" ? 4 : 10));
      const bool wide = BigEndianAt(data, 1, 1) % 2 == 1;
      const uint32_t width = size.TakeNumber(wide);
      load.composed_pixels += PaddedPixels(width, size.TakeNumber(wide));
      load.coded_bytes += std::ssize(data);
    } else if (item.type.empty()) {
      return Failure("an image is missing");
    } else if (item.type != "iden") {
      return BadImage("the ", FormatName(format_), " file's image is coded as ", Quote(item.type),
                      ", which is not supported");
    }
  }
  for (const uint32_t input : item.inputs) RETURN_IF_ERROR(Add(input, depth + 1, visits, load));
  return OkStatus();
}

std::vector<uint8_t> HeifBoxes::WithPlainReferences() const {
  const Bytes handler = handler_.whole;
  const Bytes old = reference_box_.whole;
  if (handler.empty() || old.empty() || old.data() < handler.data()) return {};
  const auto is_plain = [&](uint32_t id) {
    const std::string_view type = items_.at(id).type;
    return type == "hvc1" || type == "grid" || type == "iovl" || type == "iden";
  };
  const size_t id_bytes = BigEndianAt(reference_box_.body, 0, 1) > 0 ? 4 : 2;
  std::vector<uint8_t> body = CopyOf(Slice(reference_box_.body, 0, kVersionBytes));
  bool changed = false;
  for (auto [type, from, to] : references_) {
    if (type == "thmb" || type == "auxl" || type == "cdsc") {
      const size_t count = to.size();
      if (std::ranges::count(to, primary_) > 0) to = {primary_};
      std::erase_if(to, std::not_fn(is_plain));
      to.resize(std::min<size_t>(to.size(), 1));
      changed = changed || to.size() < count;
    }
    if (to.empty()) continue;
    AppendBigEndian(10 + id_bytes * (1 + to.size()), 4, body);
    body.insert(body.end(), type.begin(), type.end());
    AppendBigEndian(from, id_bytes, body);
    AppendBigEndian(to.size(), 2, body);
    for (const uint32_t id : to) AppendBigEndian(id, id_bytes, body);
  }
  if (!changed || 8 + body.size() > old.size()) return {};

  // The bytes that are spared pad the handler's name, so that the pixels stay where they are.
  const size_t spared = old.size() - 8 - body.size();
  std::vector<uint8_t> copy;
  copy.reserve(file_.size());
  copy.assign(file_.data(), handler.data());
  AppendBigEndian(handler.size() + spared, 4, copy);
  copy.insert(copy.end(), handler.begin() + 4, handler.end());
  copy.resize(copy.size() + spared);
  copy.insert(copy.end(), handler.data() + handler.size(), old.data());
  AppendBigEndian(8 + body.size(), 4, copy);
  copy.insert(copy.end(), old.begin() + 4, old.begin() + 8);
  copy.insert(copy.end(), body.begin(), body.end());
  copy.insert(copy.end(), old.data() + old.size(), file_.data() + file_.size());
  return copy;
}

}  // namespace pixmill::codec
