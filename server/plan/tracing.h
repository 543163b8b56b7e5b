// Follows pixels from a request's inputs through the entries of a Trail.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/plan/motion.h"
#include "server/plan/trail.h"

namespace pixmill {

struct Trail::Entry {
  // -1 for a request input.
  int step = -1;
  Motion motion;
  // Earlier entries: those of the inputs that show in the result.
  absl::InlinedVector<int, 2> inputs;
  Shape shape;
};

struct PictureSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const PictureSize&) const = default;
};

// One or more motions of a picture.
struct Leg {
  PictureSize from;
  PictureSize to;
  Matrix3 matrix = kUnmoved;
  // Motion::replay, or null.
  const v1::Step* replay = nullptr;

  bool moves() const { return from != to || matrix != kUnmoved; }
  Leg Then(const Leg& next) const { return {from, next.to, Compose(matrix, next.matrix)}; }
};

struct Route {
  // The size of the request input.
  PictureSize start;
  std::vector<Leg> legs;
};

// The two axes of a tensor that a picture lies along. The earlier one counts as the rows.
struct PictureAxes {
  int rows = 0;
  int columns = 1;

  bool operator==(const PictureAxes&) const = default;
};

// Why pixels cannot be followed.
struct Obstacle {
  // -1 if it is the request input itself.
  int step = -1;
  const char* reason = nullptr;
};

// What has become of one request input's pixels.
struct Source {
  int input = 0;
  std::optional<Obstacle> obstacle;
  Leg whole;
  // In Tracing::legs(), or -1 if nothing has moved them.
  int last_leg = -1;
};

bool LieAlike(const Source& a, const Source& b);

// What is known of one entry's tensor.
struct Traced {
  std::optional<PictureAxes> axes;
  // It holds a picture, but as a file, as planes of YUV or flattened.
  bool packed = false;
  // Never empty.
  absl::InlinedVector<Source, 1> sources;
  // What the entry's own motion did to the picture, if it had one, or why that cannot be said.
  std::optional<Leg> leg;
  std::optional<Obstacle> obstacle;
};

class Tracing {
 public:
  struct LinkedLeg {
    Leg leg;
    int previous = -1;
  };

  // `entries` must outlive it.
  explicit Tracing(std::span<const std::shared_ptr<const Trail::Entry>> entries);

  const Traced& operator[](int entry) const { return traced_[entry]; }
  const std::vector<LinkedLeg>& legs() const { return legs_; }

 private:
  // Where the picture of one of an entry's inputs comes to lie.
  struct Landing {
    PictureAxes axes;
    Leg leg;
  };

  void FindNamedAxes();
  // For a tensor that no picture has been followed to.
  std::optional<PictureAxes> FirstAxes(int entry) const;
  Traced Start(int entry, std::span<const Source> sources, std::optional<PictureAxes> axes) const;
  Traced Lose(int entry, const char* reason) const;
  Traced Unpack(int entry) const;
  std::optional<Landing> Land(const Trail::Entry& entry, int input) const;
  Traced Move(int entry);
  void Carry(const Source& source, const Leg& leg, int step, Traced& to);

  std::span<const std::shared_ptr<const Trail::Entry>> entries_;
  // For each entry, the axes that the next step on images takes for its rows and columns.
  std::vector<std::optional<PictureAxes>> named_;
  std::vector<Traced> traced_;
  std::vector<LinkedLeg> legs_;
};

}  // namespace pixmill
