// Where a library works in doubles, the same sizes need the very same operations in its order.
#include "server/ops/size_rules.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "server/base/checked.h"

namespace pixmill {
namespace {

using Rules = v1::Resize;

// The search for a grid takes time with each plan.
constexpr int kMostGridTiles = 1024;

double Real(int64_t whole) { return static_cast<double>(whole); }
int64_t AreaOf(PictureSize size) { return size.width * size.height; }

// At least 1. CheckSides() refuses one that had to be cut to fit.
int64_t AsSide(double whole) { return static_cast<int64_t>(std::clamp(whole, 1.0, 0x1p62)); }

PictureSize Smaller(PictureSize a, PictureSize b) {
  return {std::min(a.width, b.width), std::min(a.height, b.height)};
}

// Half to even, exactly.
int64_t RoundedQuotient(int64_t dividend, int64_t divisor) {
  const int64_t quotient = dividend / divisor;
  const int64_t twice_rest = 2 * (dividend % divisor);
  return quotient + (twice_rest > divisor || (twice_rest == divisor && quotient % 2 == 1) ? 1 : 0);
}

// The side that brings width / height nearest to the image's, beside another side of `to`.
int64_t ThumbnailSide(PictureSize image, double to, bool is_height) {
  const double aspect = Real(image.width) / Real(image.height);
  const double exact = is_height ? to / aspect : to * aspect;
  const auto error = [&](double side) {
    return std::abs(aspect - (is_height ? to / side : side / to));
  };
  const double below = std::max(std::floor(exact), 1.0);
  return AsSide(error(below) <= error(std::ceil(exact)) ? below : std::ceil(exact));
}

// With its width, or else its height, taken to `to`.
PictureSize ScaledTo(PictureSize image, bool by_width, int64_t to, Rules::Rounding rounding) {
  const int64_t from = by_width ? image.width : image.height;
  const double scale = Real(to) / Real(from);
  const auto scaled = [&](int64_t side) {
    switch (rounding) {
      case Rules::DOWN:
        return std::max<int64_t>(side * to / from, 1);
      case Rules::DOWN_FLOAT:
        return AsSide(std::floor(Real(side) * scale));
      case Rules::UP_FLOAT:
        return AsSide(std::ceil(Real(side) * scale));
      case Rules::HALF_UP_FLOAT:
        return AsSide(std::floor(Real(side) * scale + 0.5));
      case Rules::TIMM:
        return AsSide(std::nearbyint(Real(side) / (Real(from) / Real(to))));
      case Rules::PILLOW_CONTAIN:
        return AsSide(std::nearbyint(Real(side) / Real(from) * Real(to)));
      case Rules::PILLOW_THUMBNAIL:
        return ThumbnailSide(image, Real(to), by_width);
      default:
        return std::max<int64_t>(RoundedQuotient(side * to, from), 1);
    }
  };
  const int64_t given = rounding == Rules::DOWN_FLOAT ? scaled(from) : to;
  return by_width ? PictureSize{given, scaled(image.height)}
                  : PictureSize{scaled(image.width), given};
}

bool IsWidthTighter(PictureSize image, PictureSize box) {
  return box.width * image.height < box.height * image.width;
}

PictureSize ScaledInside(PictureSize image, PictureSize box, Rules::Rounding rounding) {
  const bool by_width = IsWidthTighter(image, box);
  return Smaller(ScaledTo(image, by_width, by_width ? box.width : box.height, rounding), box);
}

PictureSize ScaledOutside(PictureSize image, PictureSize box, Rules::Rounding rounding) {
  const bool by_width = !IsWidthTighter(image, box);
  const PictureSize size = ScaledTo(image, by_width, by_width ? box.width : box.height, rounding);
  return {std::max(size.width, box.width), std::max(size.height, box.height)};
}

PictureSize CappedAsDetr(PictureSize image, int64_t shorter, int64_t cap) {
  const double least = Real(std::min(image.width, image.height));
  const double most = Real(std::max(image.width, image.height));
  const double exact =
      most / least * Real(shorter) > Real(cap) ? Real(cap) * least / most : Real(shorter);
  if (std::nearbyint(exact) == least) return image;
  const PictureSize upright{AsSide(std::nearbyint(exact)),
                            AsSide(std::floor(exact * most / least))};
  return image.width < image.height ? upright : PictureSize{upright.height, upright.width};
}

// As torchvision's RandomShortestSize, in which even the given side may lose a pixel.
PictureSize ScaledDownOnce(PictureSize image, int64_t shorter, int64_t cap) {
  double scale = Real(shorter) / Real(std::min(image.width, image.height));
  if (cap > 0) scale = std::min(scale, Real(cap) / Real(std::max(image.width, image.height)));
  return {AsSide(std::floor(Real(image.width) * scale)),
          AsSide(std::floor(Real(image.height) * scale))};
}

StatusOr<PictureSize> ScaledBySides(const Rules& rules, PictureSize image) {
  const int64_t shorter = rules.shorter_side();
  const int64_t longer = rules.longer_side();
  const Rules::Rounding rounding = rules.rounding() != 0 ? rules.rounding() : Rules::DOWN;
  if (rounding == Rules::DETR) return CappedAsDetr(image, shorter, longer);
  if (shorter == 0) return ScaledInside(image, {longer, longer}, rounding);
  if (rounding == Rules::DOWN_FLOAT) return ScaledDownOnce(image, shorter, longer);
  const PictureSize size = ScaledOutside(image, {shorter, shorter}, rounding);
  if (longer == 0 || std::max(size.width, size.height) <= longer) return size;
  RETURN_IF_ERROR(CheckSides(size.width, size.height));
  return ScaledInside(size, {longer, longer}, rounding);
}

PictureSize BestCanvas(const Rules& rules, PictureSize image) {
  PictureSize best;
  int64_t most_held = -1;
  for (int i = 0; i < rules.canvases_size(); i += 2) {
    const PictureSize canvas{rules.canvases(i + 1), rules.canvases(i)};
    const double scale =
        std::min(Real(canvas.width) / Real(image.width), Real(canvas.height) / Real(image.height));
    const int64_t held = std::min(AreaOf({static_cast<int64_t>(Real(image.width) * scale),
                                          static_cast<int64_t>(Real(image.height) * scale)}),
                                  AreaOf(image));
    if (held > most_held || (held == most_held && AreaOf(canvas) < AreaOf(best))) {
      best = canvas;
      most_held = held;
    }
  }
  return best;
}

// Of the grids that come equally near, the largest that the image has over half the pixels for, or
// else the smallest.
PictureSize BestGrid(const Rules& rules, PictureSize image, PictureSize tile) {
  const double aspect = Real(image.width) / Real(image.height);
  double least_error = INFINITY;
  std::vector<PictureSize> nearest;
  for (int64_t columns = 1; columns <= rules.max_tiles(); ++columns) {
    for (int64_t rows = CeilDiv(std::max(rules.min_tiles(), 1), columns);
         columns * rows <= rules.max_tiles(); ++rows) {
      const double error = std::abs(aspect - Real(columns) / Real(rows));
      if (error < least_error) nearest.clear();
      least_error = std::min(error, least_error);
      if (error == least_error) nearest.push_back({columns, rows});
    }
  }
  std::ranges::stable_sort(nearest, {}, AreaOf);
  PictureSize best = nearest.front();
  for (const PictureSize& grid : nearest) {
    if (2 * AreaOf(image) > SaturatingMultiply(AreaOf(tile), AreaOf(grid))) best = grid;
  }
  return {best.width * tile.width, best.height * tile.height};
}

// SigLIP2 finds the scale by halving an interval, and where it stops can decide a patch.
PictureSize WithinPatches(PictureSize image, double patch, double most_patches) {
  constexpr double kPrecision = 1e-5;
  const auto patches = [&](int64_t side, double scale) {
    return std::ceil(Real(side) * scale / patch);
  };
  double low = kPrecision / 10;
  for (double high = 100; high - low >= kPrecision;) {
    const double middle = (low + high) / 2;
    const bool fits = patches(image.width, middle) * patches(image.height, middle) <= most_patches;
    (fits ? low : high) = middle;
  }
  return {AsSide(patches(image.width, low) * patch), AsSide(patches(image.height, low) * patch)};
}

// Applies multiple, min_pixels and max_pixels.
PictureSize WithinPixels(const Rules& rules, PictureSize size, PictureSize image) {
  const int64_t unit = std::max(rules.multiple(), 1);
  const auto nearest = [&](int64_t side, int64_t own) {
    const int64_t count = RoundedQuotient(side, unit);
    // A side that rounds to nothing is what sends Qwen2-VL to min_pixels.
    return unit * std::max<int64_t>(rules.no_enlarge() ? std::min(count, own / unit) : count,
                                    rules.min_pixels() > 0 ? 0 : 1);
  };
  const PictureSize rounded{nearest(size.width, image.width), nearest(size.height, image.height)};
  if (rules.max_pixels() > 0 && AreaOf(rounded) > rules.max_pixels()) {
    const double excess = std::sqrt(Real(AreaOf(size)) / Real(rules.max_pixels()));
    const auto down = [&](int64_t side) {
      return AsSide(std::max(std::floor(Real(side) / excess / Real(unit)), 1.0) * Real(unit));
    };
    return {down(size.width), down(size.height)};
  }
  if (AreaOf(rounded) >= rules.min_pixels()) return rounded;
  const double lack = std::sqrt(Real(rules.min_pixels()) / Real(AreaOf(size)));
  const auto up = [&](int64_t side) {
    return AsSide(std::ceil(Real(side) * lack / Real(unit)) * Real(unit));
  };
  return {up(size.width), up(size.height)};
}

bool HasCanvas(const Rules& rules) {
  return rules.fit() == Rules::CONTAIN || rules.fit() == Rules::COVER;
}

bool HasPixelRule(const Rules& rules) {
  return rules.multiple() > 0 || rules.min_pixels() > 0 || rules.max_pixels() > 0;
}

Status CheckRuleValues(const Rules& rules, PictureSize box) {
  RETURN_IF_ERROR(CheckEnum("fit", rules.fit()));
  RETURN_IF_ERROR(CheckEnum("rounding", rules.rounding()));
  const std::pair<const char*, int64_t> numbers[] = {{"width", box.width},
                                                     {"height", box.height},
                                                     {"shorter_side", rules.shorter_side()},
                                                     {"longer_side", rules.longer_side()},
                                                     {"multiple", rules.multiple()},
                                                     {"min_pixels", rules.min_pixels()},
                                                     {"max_pixels", rules.max_pixels()},
                                                     {"max_patches", rules.max_patches()},
                                                     {"min_tiles", rules.min_tiles()},
                                                     {"max_tiles", rules.max_tiles()}};
  for (const auto& [field, value] : numbers) {
    if (value < 0) return BadRequest(field, " ", value, " cannot be negative");
  }
  if (rules.max_tiles() > kMostGridTiles) {
    return OverLimit("max_tiles is ", rules.max_tiles(), ", over the fixed limit of ",
                     kMostGridTiles);
  }
  if (rules.min_tiles() > rules.max_tiles()) {
    return BadRequest("min_tiles ", rules.min_tiles(), " is over max_tiles ", rules.max_tiles());
  }
  if (rules.canvases_size() % 2 != 0 ||
      std::ranges::any_of(rules.canvases(), [](int side) { return side < 1; })) {
    return BadRequest("canvases must be pairs of a height and a width, each at least 1");
  }
  return OkStatus();
}

Status CheckRulesAgree(const Rules& rules, PictureSize box) {
  const bool has_box = box != PictureSize{};
  const bool whole_box = box.width > 0 && box.height > 0;
  const bool by_sides = rules.shorter_side() > 0 || rules.longer_side() > 0;
  const bool by_canvases = !rules.canvases().empty();
  if (by_sides && has_box) {
    return BadRequest(rules.shorter_side() > 0 ? "shorter_side" : "longer_side",
                      " is in place of width and height");
  }
  if (by_canvases && (has_box || by_sides)) {
    return BadRequest("canvases is in place of width, height, shorter_side and longer_side");
  }
  if (rules.max_tiles() > 0 && !whole_box) {
    return BadRequest("max_tiles needs both the width and the height of a tile");
  }
  if (HasCanvas(rules) && !whole_box && !by_canvases) {
    return BadRequest("fit needs both width and height");
  }
  if (HasCanvas(rules) && HasPixelRule(rules)) {
    return BadRequest("multiple, min_pixels and max_pixels cannot go with fit CONTAIN or COVER");
  }
  if (rules.rounding() == Rules::DETR && (rules.shorter_side() == 0 || rules.longer_side() == 0)) {
    return BadRequest("rounding DETR needs both shorter_side and longer_side");
  }
  if (rules.no_enlarge() && (rules.min_pixels() > 0 || rules.max_patches() > 0 ||
                             (rules.max_tiles() > 0 && rules.fit() != Rules::CONTAIN))) {
    return BadRequest(
        "no_enlarge cannot go with min_pixels or max_patches, nor with max_tiles "
        "unless fit is CONTAIN");
  }
  const bool sized = has_box || by_sides || by_canvases;
  if (rules.max_patches() > 0) {
    if (rules.multiple() == 0) return BadRequest("max_patches needs multiple, a patch's side");
    if (sized || rules.min_pixels() > 0 || rules.max_pixels() > 0) {
      return BadRequest("max_patches is in place of any other size");
    }
  }
  if (sized || HasPixelRule(rules)) return OkStatus();
  return BadRequest("a size is required, such as width, height, shorter_side or longer_side");
}

// Of a box that may lack one side or both.
StatusOr<PictureSize> ScaledToBox(const Rules& rules, PictureSize image, PictureSize box) {
  if (rules.shorter_side() > 0 || rules.longer_side() > 0) return ScaledBySides(rules, image);
  if (box == PictureSize{}) return image;
  if (box.width == 0 || box.height == 0) {
    return ScaledTo(image, box.width > 0, box.width + box.height, rules.rounding());
  }
  switch (rules.fit()) {
    case Rules::CONTAIN:
    case Rules::INSIDE:
      return ScaledInside(image, box, rules.rounding());
    case Rules::COVER:
    case Rules::OUTSIDE:
      return ScaledOutside(image, box, rules.rounding());
    default:
      return box;
  }
}

}  // namespace

StatusOr<ResizedSizes> ApplySizeRules(const Rules& rules, PictureSize image, const Tensor* sizes) {
  PictureSize box{rules.width(), rules.height()};
  if (sizes != nullptr) {
    if (box != PictureSize{} || rules.shorter_side() != 0 || rules.longer_side() != 0) {
      return BadRequest(
          "width, height, shorter_side and longer_side cannot be set together with a size input");
    }
    ASSIGN_OR_RETURN(const std::vector<int64_t> given, ReadSizes(*sizes, 2, "[height, width]"));
    box = {given[1], given[0]};
  }
  RETURN_IF_ERROR(CheckRuleValues(rules, box));
  RETURN_IF_ERROR(CheckRulesAgree(rules, box));
  if (!rules.canvases().empty()) box = BestCanvas(rules, image);
  if (rules.max_tiles() > 0) {
    box = BestGrid(rules, image, box);
    RETURN_IF_ERROR(CheckSides(box.width, box.height));
  }

  ASSIGN_OR_RETURN(PictureSize scaled, ScaledToBox(rules, image, box));
  if (rules.no_enlarge()) scaled = Smaller(scaled, image);
  RETURN_IF_ERROR(CheckSides(scaled.width, scaled.height));
  if (rules.max_patches() > 0) {
    scaled = WithinPatches(image, rules.multiple(), rules.max_patches());
  } else if (HasPixelRule(rules)) {
    scaled = WithinPixels(rules, scaled, image);
  }
  const PictureSize output = rules.fit() == Rules::CONTAIN ? box
                             : rules.fit() == Rules::COVER ? Smaller(box, scaled)
                                                           : scaled;
  RETURN_IF_ERROR(
      CheckSides(std::max(scaled.width, output.width), std::max(scaled.height, output.height)));
  return ResizedSizes{scaled, output};
}

}  // namespace pixmill
