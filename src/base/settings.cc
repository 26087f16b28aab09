#include "base/settings.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace weft::base {
namespace {

// The fewest insertions, deletions and replacements that turn one text into the other.
size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

std::string suggestionFor(std::string_view unknown) {
  const auto distanceTo = [lower = lowercase(unknown)](const SettingSpec& spec) {
    return editDistance(lower, lowercase(spec.name));
  };
  const std::span<const SettingSpec> specs = ownSettingSpecs();
  const SettingSpec& nearest = *std::min_element(
      specs.begin(), specs.end(), [&](const auto& a, const auto& b) { return distanceTo(a) < distanceTo(b); });
  if (distanceTo(nearest) <= nearest.name.size() / 3) return base::format("Did you mean {}?", nearest.name);

  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const SettingSpec& spec : specs) names.emplace_back(spec.name);
  return base::format("The settings are {}.", join(names));
}

// The variables that are set and start with `prefix`, in any letter case, but are no settings.
std::vector<std::string> unknownVariables(const Environment& environment, std::string_view prefix) {
  const std::vector<SettingSpec> specs = settingSpecs();
  std::vector<std::string> names;
  for (const auto& [name, value] : environment) {
    const auto matches = [&name = name](const SettingSpec& spec) { return spec.name == name || spec.alias == name; };
    if (!lowercase(name).starts_with(prefix) || trim(value).empty()) continue;
    if (std::none_of(specs.begin(), specs.end(), matches)) names.push_back(name);
  }
  return names;
}

}  // namespace

std::string_view nameOf(Protocol protocol) { return protocol == Protocol::Rdma ? "rdma" : "sendrecv"; }

std::vector<SettingSpec> settingSpecs() {
  std::vector<SettingSpec> all(ownSettingSpecs().begin(), ownSettingSpecs().end());
  all.insert(all.end(), compatSettingSpecs().begin(), compatSettingSpecs().end());
  return all;
}

Result<Settings> readSettings(const Environment& environment) {
  Settings settings;
  std::vector<std::string> errors;
  for (const SettingSpec& spec : settingSpecs()) {
    const std::string_view name = spec.variableIn(environment);
    const std::string_view text = lookUp(environment, name);
    if (!spec.parse(text.empty() ? spec.defaultValue : text, settings)) {
      const std::string shown = spec.secret ? "..." : printable(text);
      errors.push_back(base::format("{}={} is not valid: use {}.", name, shown, spec.validValues));
    }
  }
  if (!errors.empty()) return failure(Status::InvalidUsage, join(errors, " "));
  return settings;
}

std::vector<std::string> misspeltSettings(const Environment& environment) {
  std::vector<std::string> lines = unknownVariables(environment, "weft_");
  for (std::string& line : lines) {
    line = base::format("{} is not a setting and is ignored. {}", printable(line), suggestionFor(line));
  }
  return lines;
}

std::vector<std::string> ignoredCompatSettings(const Environment& environment) {
  std::vector<std::string> lines = unknownVariables(environment, "ofi_nccl_");
  for (std::string& line : lines) line = base::format("{} has no effect on Weft and is ignored", printable(line));
  return lines;
}

}  // namespace weft::base
