#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/engine/engine.h"
#include "server/pipeline/samples.h"
#include "server/pipeline/source.h"

namespace pixmill {

// One version of a pipeline, ready to serve. It never changes, so it is thread-safe.
class Pipeline : public std::enable_shared_from_this<Pipeline> {
 public:
  // Runs it on every device, which blocks while kernels compile. `engine` must outlive it.
  static StatusOr<std::shared_ptr<const Pipeline>> Prepare(PipelineSource source, Engine& engine,
                                                           const StopCondition& stop_condition);

  const v1::PipelineInfo& info() const { return info_; }
  bool IsFrom(const PipelineSource& source) const { return source.hashes == hashes_; }
  // Null if no step or output has the name.
  const v1::Step* FindStep(const std::string& name) const;
  // Whether that step gives an image file.
  bool GivesFile(const std::string& name) const { return file_steps_.contains(StepNamed(name)); }
  // Checks the request's inputs, and gives it the steps, the constants and the default outputs.
  Status Expand(Request& request) const;
  Status Expand(BatchRequest& request) const;

 private:
  Pipeline(PipelineSource& source, Engine& engine);

  // `per_item` names the inputs that a batch gives apart from the request.
  Status Expand(Request& request, const std::vector<std::string>& per_item) const;
  // The step of the output with this name, or else the name itself.
  const std::string& StepNamed(const std::string& name) const;
  // Also gives `desc` the declared quantization, if it has none.
  Status Conform(const file::Input& declared, bool held, TensorDesc& desc) const;
  Status InInput(const file::Input& declared, const Status& status) const;
  Status CheckInput(const file::Input& declared, Request& request) const;
  void AddSteps(Request& request) const;
  // Gives the outputs of one item, without their bytes.
  StatusOr<v1::RunResponse> Try(const Sample& sample, const StopCondition& stop_condition) const;
  Status RunOnSamples(const JsonPlaces& places, const StopCondition& stop_condition);
  // Adds what one run shows of the outputs to `info_`.
  Status Observe(const v1::RunResponse& response);
  Status ApplyDeclaredShapes(const JsonPlaces& places);

  Engine& engine_;
  file::Pipeline file_;
  std::vector<size_t> hashes_;
  std::set<std::string> file_steps_;
  // By input, the decode steps that read it, as the file has them.
  std::multimap<std::string, v1::Decode> decodes_;
  std::map<std::string, std::shared_ptr<HeldTensor>> constants_;
  v1::PipelineInfo info_;
};

// For a message: "\"image\", \"matrices\"".
std::string ListNames(const google::protobuf::RepeatedPtrField<v1::TensorInfo>& tensors);

}  // namespace pixmill
