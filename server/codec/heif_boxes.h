// The container of AVIF and HEIC files. Their libraries tell an image's size, but not how much they
// will decode to make it.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "server/codec/formats.h"

namespace pixmill::codec {

// What decoding the main image and its alpha takes. A part counts each time that it is used.
struct HeifLoad {
  // Coded images, such as a grid's tiles.
  int64_t parts = 0;
  int64_t coded_bytes = 0;
  // Of every picture that is coded in them, and of the part that has the most.
  int64_t coded_pixels = 0;
  int64_t most_coded_pixels = 0;
  // Of one picture.
  int64_t largest_picture = 0;
  // Of grids and overlays.
  int64_t composed_pixels = 0;
};

class HeifBoxes {
 public:
  // Refuses a file whose tables would take far more memory than the file.
  static StatusOr<HeifBoxes> Read(Bytes file, Format format);

  // Refuses by name a part in another coding than the format's.
  StatusOr<HeifLoad> Load() const;

  // For a library's `message` about this file.
  Status Failure(std::string_view message) const;

  // Before 1.18, libheif refuses a thumbnail, an auxiliary image or metadata that belongs to
  // several items, or to one of a type that it does not know, as in the photos of iOS 18. This is a
  // copy of the file in which each belongs to one plain image, or nothing if they do already.
  std::vector<uint8_t> WithPlainReferences() const;

 private:
  struct Item {
    std::string_view type;
    bool deflated = false;
    std::vector<Bytes> extents;
    // Indices into properties_.
    std::vector<uint16_t> properties;
    // What it is composed of, and its alpha.
    std::vector<uint32_t> inputs;
  };
  struct Reference {
    std::string_view type;
    uint32_t from = 0;
    std::vector<uint32_t> to;
  };
  struct Box {
    std::string_view type;
    Bytes body;
    Bytes whole;
  };

  HeifBoxes(Bytes file, Format format) : file_(file), format_(format) {}

  friend int64_t HeifHeaderBytes(Bytes file);
  // Takes the first box off `rest`, and clips one that is cut short. False at the end.
  static bool TakeBox(Bytes& rest, Box& box);
  static Box FindBox(Bytes boxes, std::string_view type);

  Status ReadMeta(Bytes meta);
  Status ReadTracks(Bytes moov);
  void ReadTypes(Bytes iinf);
  void ReadPlaces(Bytes iloc, Bytes idat);
  void ReadProperties(Bytes iprp);
  void ReadReferences();
  // Counts an entry of any table. False once there are too many.
  bool Admit();

  Bytes Property(const Item& item, std::string_view type) const;
  Status AddAv1(Bytes stream, int64_t picture_pixels, HeifLoad& load) const;
  Status Add(uint32_t id, int depth, int64_t& visits, HeifLoad& load) const;
  Status TooIntricate() const;

  Bytes file_;
  Format format_;
  bool cut_short_ = false;
  int64_t entries_ = 0;
  uint32_t primary_ = 0;
  std::map<uint32_t, Item> items_;
  std::vector<Box> properties_;
  std::vector<Reference> references_;
  Box handler_;
  Box reference_box_;
  // Of the first frame of each track.
  HeifLoad tracks_;
};

}  // namespace pixmill::codec
