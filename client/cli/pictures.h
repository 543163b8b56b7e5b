// How the command decodes and encodes image files. A request whose results are all pictures gets
// what the eye expects: the colour profile applied, and alpha kept or flattened. One that gives an
// array gets the file's own numbers, as a model saw them in training.
#pragma once

#include <cstdint>
#include <vector>

#include "client/cli/operator_flags.h"
#include "client/cli/request.h"

namespace pixmill::cli {

struct PictureOptions {
  // The fields that flags give, without a format.
  v1::Encode encode;
  std::vector<int32_t> background;
  bool to_srgb = false;
  bool plain = false;
  bool lenient = false;
};

std::vector<OperatorFlag> PictureFlags();
// Also refuses those that the pipeline, if there is one, has settled.
absl::StatusOr<PictureOptions> PictureOptionsOf(const FlagValues& values,
                                                const std::string& pipeline = "");

// What all of a request's results can hold. Each asks more than the one before.
enum class Purpose { kArrays, kOpaquePictures, kPictures };
Purpose PurposeOf(v1::Encode::Format format);

// For the Decode steps that AddInputs() has added, and those that read their pixels.
void SetDecoding(const PictureOptions& options, Purpose purpose, const ImagePaths& images,
                 v1::RunRequest& request);

// Gives an Encode step the flags' fields. Among `mixed_formats` it gets only those that its format
// has, so the others are no error; `lossless` still is.
void SetEncoding(const PictureOptions& options, bool mixed_formats, v1::Encode& encode);

// SetDecoding() and SetEncoding(), for a request that has its outputs.
void SetPictureOptions(const PictureOptions& options, const ImagePaths& images,
                       v1::RunRequest& request);

}  // namespace pixmill::cli
