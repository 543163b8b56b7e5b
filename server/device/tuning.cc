#include "server/device/tuning.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/base/files.h"
#include "server/device/kernel_source.h"

namespace pixmill {

StatusOr<TuningTable> TuningTable::Load(const std::filesystem::path& saved) {
  TuningTable table;
  table.path_ = saved;
  RETURN_IF_ERROR(table.Parse(std::string(EmbeddedFile("kernels/tuning.txt")), table.built_in_));
  if (const std::optional<std::string> text = ReadFile(saved)) {
    RETURN_IF_ERROR(Within(saved.string(), table.Parse(*text, table.saved_)));
  }
  return table;
}

Status TuningTable::Parse(const std::string& text, Sections& sections) {
  std::string section = "any";
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    if (line.front() == '[' && line.back() == ']') {
      section = std::string(line.substr(1, line.size() - 2));
      continue;
    }
    const std::vector<std::string> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t="), absl::SkipEmpty());
    std::vector<int> values(std::max<size_t>(words.size(), 2) - 1);
    for (size_t i = 0; i < values.size(); ++i) {
      if (i + 1 >= words.size() || !absl::SimpleAtoi(words[i + 1], &values[i])) {
        return absl::InvalidArgumentError(StrCat("line ", number, ": expected KNOB = NUMBER"));
      }
    }
    if (section == "choices" && &sections == &built_in_) {
      choices_[words[0]] = values;
      continue;
    }
    // A file saved by another version may name knobs that this one does not have.
    const auto knob = choices_.find(words[0]);
    if (knob == choices_.end()) continue;
    if (values.size() != 1 || std::ranges::count(knob->second, values[0]) == 0) {
      return absl::InvalidArgumentError(StrCat("line ", number, ": ", words[0], " must be one of ",
                                               absl::StrJoin(knob->second, ", ")));
    }
    sections[section][words[0]] = values[0];
  }
  return OkStatus();
}

Tuning TuningTable::Lookup(bool gpu, const std::string& vendor, const std::string& device) const {
  Tuning tuning;
  for (const auto& [knob, values] : choices_) tuning[knob] = values.front();
  for (const Sections* sections : {&built_in_, &saved_}) {
    for (const std::string& name : {std::string("any"), std::string(gpu ? "gpu" : "cpu"),
                                    StrCat("vendor ", vendor), StrCat("device ", device)}) {
      const auto section = sections->find(name);
      if (section == sections->end()) continue;
      for (const auto& [knob, value] : section->second) tuning[knob] = value;
    }
  }
  return tuning;
}

Status TuningTable::Save(const std::string& device, const Tuning& tuning) {
  saved_[StrCat("device ", device)] = tuning;
  std::string text = "# Measured by pixmilld --tune.\n";
  for (const auto& [name, section] : saved_) {
    absl::StrAppend(&text, "\n[", name, "]\n",
                    absl::StrJoin(section, "\n", absl::PairFormatter(" = ")), "\n");
  }
  return ReplaceFile(path_, text);
}

}  // namespace pixmill
