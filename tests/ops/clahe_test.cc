#include <algorithm>
#include <array>
#include <cmath>

#include "tests/support/op_registry.h"
#include "tests/support/reference_color.h"
#include "tests/support/reference_image.h"

namespace pixmill::test {
namespace {

using ClaheTable = std::array<double, 256>;

// From the counts of a region's `area` pixels.
ClaheTable ClaheTableOf(std::array<int64_t, 256> counts, int64_t area, double clip_limit) {
  const int64_t most =
      clip_limit > 0 ? std::max<int64_t>(
                           Floor(std::min(clip_limit, 256.0) * static_cast<double>(area) / 256), 1)
                     : area;
  int64_t cut = 0;
  for (int64_t& count : counts) cut += count - std::min(count, most);
  for (int64_t& count : counts) count = std::min(count, most) + cut / 256;
  for (int64_t i = 0; i < cut % 256; ++i) ++counts.at(i * (256 / (cut % 256)));
  ClaheTable table{};
  int64_t sum = 0;
  for (size_t i = 0; i < table.size(); ++i) {
    sum += counts[i];
    table[i] = Stored(kU8, static_cast<float>(sum) * (255 / static_cast<float>(area)));
  }
  return table;
}

// Between the values that `at` gives for the two nearest regions, in floats.
double BetweenRegions(int64_t pixel, int64_t size, int64_t regions,
                      const std::function<double(int64_t)>& at) {
  const auto single = [](double x) { return Stored(kF32, x); };
  const double place =
      single(single(static_cast<double>(pixel) * (1 / static_cast<float>(size))) - 0.5);
  const double share = single(place - std::floor(place));
  return single(single(at(std::max<int64_t>(Floor(place), 0)) * single(1 - share)) +
                single(at(std::min(Floor(place) + 1, regions - 1)) * share));
}

Array ClaheReference(const v1::Step& step, const Inputs& inputs) {
  const v1::Clahe& clahe = step.clahe();
  const int64_t width = Width(AsImages(inputs[0]));
  const int64_t height = Height(AsImages(inputs[0]));
  const int64_t columns = clahe.columns() > 0 ? clahe.columns() : 8;
  const int64_t rows = clahe.rows() > 0 ? clahe.rows() : 8;
  const int64_t more = width % columns + height % rows > 0 ? 1 : 0;
  const int64_t across = width / columns + more;
  const int64_t down = height / rows + more;
  return WithPlanes(inputs[0], [&](Planes& planes) {
    for (auto& plane : planes) {
      std::vector<ClaheTable> tables;
      for (int64_t region = 0; region < rows * columns; ++region) {
        std::array<int64_t, 256> counts{};
        for (int64_t i = 0; i < across * down; ++i) {
          const int64_t x =
              Bordered(region % columns * across + i % across, width, v1::Sampling::REFLECT_101);
          const int64_t y =
              Bordered(region / columns * down + i / across, height, v1::Sampling::REFLECT_101);
          ++counts.at(Floor(plane[y * width + x]));
        }
        tables.push_back(
            ClaheTableOf(counts, across * down, clahe.has_clip_limit() ? clahe.clip_limit() : 40));
      }
      for (int64_t i = 0; i < width * height; ++i) {
        plane[i] = Stored(kU8, BetweenRegions(i / width, down, rows, [&](int64_t row) {
                            return BetweenRegions(i % width, across, columns, [&](int64_t column) {
                              return tables[row * columns + column].at(Floor(plane[i]));
                            });
                          }));
      }
    }
  });
}

std::string DrawClahe(StepDraw& draw) {
  const int columns = 1 + draw.Below(4);
  return StrCat("rows: 2 columns: ", columns, " clip_limit: ", draw.Number(0, 9));
}

std::vector<Case> ClaheExamples() {
  return {{{"clahe { columns: 2 rows: 2 clip_limit: 3 }"}, {Arbitrary({kU8, {11, 37}})}}};
}

const Registration kClahe("clahe", {.reference = ClaheReference,
                                    .draw = DrawClahe,
                                    .examples = ClaheExamples});

using ClaheTest = OpTest;

TEST_F(ClaheTest, EqualizesEachRegionOfEachColor) {
  for (Case& each : OnColorImages("clahe { columns: 3 rows: 2 clip_limit: 2.5 }")) {
    if (each.inputs[0].desc.dtype == kU8) Add(std::move(each));
  }
  for (const char* fields : {"", "clip_limit: 0", "clip_limit: 1e-9", "clip_limit: 1e300",
                             "columns: 1 rows: 1", "columns: 256 rows: 1"}) {
    for (const int64_t width : {136, 131}) {
      Add({StrCat("clahe { ", fields, " }")}, {Random({kU8, {72, width}}, 100, 104)});
    }
  }
  Add({"clahe { columns: 2 rows: 2 }"}, {Random({kU8, {20, 41, 2}})});
  Check();
  Add({"clahe { columns: 2 rows: 2 clip_limit: 2 }"}, {Random({kU8, {2, 70, 90, 3}}, 50, 120)});
  EXPECT_EQ(Check({.tuning = {{"level_tables.part_pixels", 1024}}}).outcomes[0].KernelNames(),
            "level_tables level_tables clahe");
}

TEST(ClaheRefusalTest, NamesTheField) {
  const TensorDesc image{kU8, {16, 16}};
  ExpectRefused({
      {{"clahe { clip_limit: -1 }"}, {image}, "clip_limit"},
      {{"clahe { clip_limit: nan }"}, {image}, "clip_limit"},
      {{"clahe { columns: -1 }"}, {image}, "columns"},
      {{"clahe { rows: 257 }"}, {image}, "rows"},
      {{"clahe {}"}, {{kF32, {16, 16}}}, "UINT8"},
      {{"clahe {}"}, {{kU8, {3, 16, 16}}}, "channels"},
  });
}

}  // namespace
}  // namespace pixmill::test
