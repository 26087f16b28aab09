#include "cli/settings/settings.h"

#include <algorithm>
#include <iterator>

#include "base/try.h"
#include "cli/console.h"
#include "cli/json.h"
#include "cli/nccl_conf.h"

namespace weft::cli {
namespace {

SettingState stateOf(const base::SettingSpec& spec, const base::Environment& environment, const NcclConf& conf) {
  const std::string_view variable = spec.variableIn(environment);
  const std::string_view text = spec.textIn(environment);
  if (text.empty()) return {spec, std::string(spec.defaultValue), "", ""};
  const auto file = conf.fileOf.find(variable);
  base::Settings ignored;
  return {spec, spec.secret ? "(hidden)" : std::string(text), std::string(variable),
          file != conf.fileOf.end() ? file->second : "", spec.parse(text, ignored)};
}

std::vector<std::string> warningsAbout(const base::Environment& environment, const NcclConf& conf) {
  std::vector<std::string> all = base::misspeltSettings(environment);
  for (const auto& [message, fix] : conf.warnings) all.push_back(base::format("{}; {}", message, fix));
  std::ranges::move(base::ignoredCompatSettings(environment), std::back_inserter(all));
  if (const Result<base::Settings> settings = base::readSettings(environment)) {
    std::ranges::move(base::doubtfulSettings(environment, *settings), std::back_inserter(all));
  }
  return all;
}

std::string_view orUnset(std::string_view value) { return value.empty() ? "(unset)" : value; }

std::string paragraphOf(const SettingState& state) {
  const base::SettingSpec& spec = state.spec;
  std::string source = "default";
  if (!state.variable.empty()) {
    source = state.file.empty() ? "environment" : base::printable(state.file);
    if (state.variable != spec.name) source += ", as " + state.variable;
    source = state.valid ? styled(source, Style::Green) : styled(source + ", NOT VALID", Style::Red);
  }
  return base::format(
      "{} = {}  [{}]\n{}\n{}", styled(spec.name, Style::Bold), base::printable(orUnset(state.value)), source,
      wrapped(spec.help, 4),
      wrapped(base::format("Default: {}. Valid: {}.", orUnset(spec.defaultValue), spec.validValues), 4));
}

}  // namespace

Result<void> run(const SettingsOptions& options) {
  const NcclConf conf = applyNcclConf();
  const base::Environment environment = base::currentEnvironment();
  SettingsReport report{{}, warningsAbout(environment, conf)};
  std::vector<std::string> paragraphs;
  for (const base::SettingSpec& spec : base::settingSpecs()) {
    paragraphs.push_back(paragraphOf(report.settings.emplace_back(stateOf(spec, environment, conf))));
  }
  WEFT_TRY(printLine(options.json ? toJson(report) : base::join(paragraphs, "\n\n")));
  for (const std::string& warning : report.warnings) printWarning(warning);
  WEFT_TRY(base::readSettings(environment));
  return {};
}

}  // namespace weft::cli
