// Tuning tables: kernels/tuning.txt, which describes the format, and a saved file over it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "server/base/device_traits.h"
#include "server/base/status.h"

namespace pixmill {

class TuningTable {
 public:
  // The built-in table, overridden by `saved` if that file exists.
  static StatusOr<TuningTable> Load(const std::filesystem::path& saved);

  // Each knob's values, the default first.
  const std::map<std::string, std::vector<int>>& choices() const { return choices_; }

  Tuning Lookup(bool gpu, const std::string& vendor, const std::string& device) const;

  // Replaces this device's section of the saved file, and keeps its other sections.
  Status Save(const std::string& device, const Tuning& tuning);

 private:
  using Sections = std::map<std::string, Tuning>;

  Status Parse(const std::string& text, Sections& sections);

  std::map<std::string, std::vector<int>> choices_;
  Sections built_in_;
  Sections saved_;
  std::filesystem::path path_;
};

}  // namespace pixmill
