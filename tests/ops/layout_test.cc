// Step.layout.
#include <random>

#include "absl/strings/str_join.h"
#include "server/ops/operators.h"
#include "tests/support/op_registry.h"
#include "tests/support/op_request.h"

namespace pixmill::test {
namespace {

Array AsPlanes(const Array& image) {
  if (image.desc.rank() != 3 && image.desc.rank() != 4) return image;
  const char* perm = image.desc.rank() == 3 ? "2, 0, 1" : "0, 3, 1, 2";
  Array planes = Reference({{StrCat("transpose { perm: [", perm, "] }")}, {image}}).value();
  planes.tolerance = image.tolerance;
  return planes;
}

using LayoutTest = OpTest;

TEST_F(LayoutTest, ChannelFirstImagesGiveChannelFirstResults) {
  for (const Shape& shape : {Shape{9, 35, 3}, Shape{2, 9, 35, 3}, Shape{9, 35}}) {
    const Array image = Random({kU8, shape});
    for (const std::string step :
         {"resize { filter: LINEAR_ANTIALIAS width: 7 height: 5 }", "flip { vertical: true }",
          "crop { x: -1 width: 9 height: 4 fill: 7 }"}) {
      Add({"layout: CHW " + step}, {AsPlanes(image)},
          AsPlanes(Reference({{step}, {image}}).value()));
    }
  }
  const Array image = Random({kU8, {9, 35, 3}});
  for (const std::string step :
       {"normalize { mean: [1, 2, 3] }", "convert_color { source: RGB target: GRAY }"}) {
    Add({"layout: CHW " + step}, {AsPlanes(image)}, AsPlanes(Reference({{step}, {image}}).value()));
  }
  Add({"layout: CHW encode {}", "layout: CHW decode {}"}, {AsPlanes(image)}, AsPlanes(image));
  Check();
}

StatusOr<Shape> PlannedShape(const Case& source) {
  ASSIGN_OR_RETURN(const auto planned, StartPlanning(source));
  Planner& planner = *planned->planner;
  RETURN_IF_ERROR(planner.Next(DefaultTraits()).status());
  return planner.tensor(planner.graph().outputs.front()).desc.shape;
}

TEST(LayoutPlanTest, EveryOperatorOnImagesTakesIt) {
  std::mt19937 random(1);
  const Pick pick = [&](int count) { return static_cast<int>(random() % count); };
  for (const auto& [op_case, op] : AllOperators()) {
    if (op.images == 0 || op.reads == Operator::Reads::kFile) continue;
    int checked = 0;
    for (int tries = 0; tries < 40 && checked < 4; ++tries) {
      const TensorDesc image{kU8, {12, 18, tries % 2 == 0 ? 3 : 1}};
      Case usual{.inputs = {Zeros(image)}};
      StepDraw draw(pick, {}, {"a"}, "a", image, usual.inputs);
      const std::string fields = RegisteredOps().at(op_case).draw(draw);
      const std::vector<std::string>& names = draw.input_names();
      usual.steps = {StrCat("inputs: ['", absl::StrJoin(names, "','"), "'] ", OpName(op_case),
                            " { ", fields, " }")};
      const StatusOr<Shape> shape = PlannedShape(usual);
      if (!shape.ok()) continue;
      Case planar{{"layout: CHW " + usual.steps[0]}, usual.inputs};
      for (size_t i = 0; i < names.size(); ++i) {
        const size_t input = names[i][0] - 'a';
        // A map's last axis is no channel.
        const bool is_image =
            i == 0 || (op_case != v1::Step::kRemap && op_case != v1::Step::kFollow);
        if (is_image) planar.inputs[input] = AsPlanes(usual.inputs[input]);
      }
      const StatusOr<Shape> planes = PlannedShape(planar);
      ASSERT_TRUE(planes.ok()) << Summary(planar) << ": " << planes.status();
      EXPECT_EQ(*planes, AsPlanes(Zeros({kU8, *shape})).desc.shape) << Summary(planar);
      ++checked;
    }
    EXPECT_GT(checked, 0) << OpName(op_case);
  }
}

TEST(LayoutPlanTest, CostsNoLaunch) {
  const Case planar{
      {"layout: CHW resize { filter: LINEAR width: 9 height: 9 }",
       "layout: CHW flip { horizontal: true }", "layout: CHW normalize { mean: [1, 2, 3] }"},
      {Zeros({kU8, {3, 42, 64}})}};
  EXPECT_EQ(PlanOf(planar).value().launches.size(), 1U);
}

TEST(LayoutRefusalTest, NamesTheField) {
  ExpectRefused({
      {{"layout: CHW mean {}"}, {{kU8, {3, 4, 5}}}, "layout is only for"},
      {{"layout: 7 flip {}"}, {{kU8, {3, 4, 5}}}, "layout 7"},
      {{"layout: CHW normalize {}"}, {{kU8, {1, 1, 3, 4, 5}}}, "layout CHW"},
  });
}

}  // namespace
}  // namespace pixmill::test
