#include "server/plan/runs.h"

#include <algorithm>

#include "kernels/concat.cl"
#include "server/base/checked.h"

namespace pixmill {

void RecordRuns(PlanBuilder& builder, const std::vector<CopiedPiece>& pieces, bool requantize) {
  const int group = builder.traits().Tuned("concat.group");
  const int chunks = builder.traits().Tuned("concat.chunks");
  const DataType dtype = pieces[0].output.dtype;
  bool wide = false;
  std::vector<Row> rows;
  for (const CopiedPiece& piece : pieces) {
    Loops runs = LoopsOver(piece.input, piece.output);
    const int64_t run_bytes = TakeContiguous(runs, SizeOf(dtype));
    const bool aligned =
        Write(piece.output).offset % 16 == 0 &&
        std::ranges::all_of(runs, [](const Loop& run) { return run.b_stride % 16 == 0; });
    const int64_t chunks_per_run = CeilDiv(run_bytes + (aligned ? 0 : 16 - SizeOf(dtype)), 16);
    const ConcatParams params{AxesOf(runs), run_bytes, chunks_per_run * TurnsOf(runs),
                              DivisorOf(chunks_per_run), piece.requantization};
    wide |= IsWide(params.chunks);
    rows.push_back(MakeRow(CeilDiv(params.chunks, int64_t{group} * chunks),
                           {Write(piece.output), Read(piece.input)}, params));
  }
  builder.AddLaunch(Kernel("concat", group,
                           {{"CHUNKS", chunks},
                            {"WIDE", wide},
                            {"REQUANTIZE", requantize ? static_cast<int>(dtype) : 0}}),
                    std::move(rows));
}

}  // namespace pixmill
