// The host side of kernels/level_tables.cl: tables of new levels from an image's histograms.
#pragma once

#include "kernels/level_tables.cl"
#include "server/ops/color.h"

namespace pixmill {

struct TableRecipe {
  TableKind kind = kEqualizeTable;
  // As in LevelTablesParams.
  float factor = 0;
  uint32_t most = UINT32_MAX;
  // CLAHE's grid, and the size of one of its regions. The other kinds count the whole image.
  int64_t columns = 1;
  int64_t rows = 1;
  int64_t width = 0;
  int64_t height = 0;
};

// Whether a region of this size can be counted.
Status CheckCountable(int64_t width, int64_t height);

// A UINT8 [images, colours, 256], or for CLAHE [images, rows + 1, columns + 1, colours, 256, 4].
View RecordLevelTables(PlanBuilder& builder, const View& images, TableRecipe recipe);

}  // namespace pixmill
