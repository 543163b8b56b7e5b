// A pipeline's files, read from its folder.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "server/base/limits.h"
#include "server/pipeline/definition.h"
#include "server/plan/plan.h"

namespace pixmill {

struct PipelineSource {
  std::string name;
  PipelineDefinition definition;
  // In the order of the definition's.
  std::vector<Tensor> constants;
  // A hash of each file's bytes, to tell whether a reload changes anything.
  std::vector<size_t> hashes;
};

// The file of each NAME.json in the folder that is not hidden, valid or not, by its NAME. The
// extension may have any case. Logs the files that look meant as pipelines and are left out.
StatusOr<std::map<std::string, std::string>> ListPipelines(const std::filesystem::path& folder);
// Letters, digits and "-_.": a name that is safe in logs, labels and commands.
bool IsPipelineName(const std::string& name);

// An error names the file, but not the folder, since clients may see it.
StatusOr<PipelineSource> ReadPipeline(const std::filesystem::path& folder,
                                      const std::string& file_name, const Limits& limits);

}  // namespace pixmill
