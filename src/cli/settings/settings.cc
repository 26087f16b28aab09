#include "cli/settings/settings.h"

#include "base/try.h"
#include "cli/console.h"
#include "cli/json.h"

namespace weft::cli {
namespace {

SettingState stateOf(const base::SettingSpec& spec, const base::Environment& environment) {
  const std::string_view variable = spec.variableIn(environment);
  const std::string_view text = base::lookUp(environment, variable);
  if (text.empty()) return {spec, std::string(spec.defaultValue), ""};
  base::Settings ignored;
  return {spec, spec.secret ? "(hidden)" : std::string(text), std::string(variable), spec.parse(text, ignored)};
}

std::string_view orUnset(std::string_view value) { return value.empty() ? "(unset)" : value; }

std::string paragraphOf(const SettingState& state) {
  const base::SettingSpec& spec = state.spec;
  std::string source = "default";
  if (!state.variable.empty()) {
    source = state.variable == spec.name ? "environment" : "environment, as " + state.variable;
    source = state.valid ? styled(source, Style::Green) : styled(source + ", NOT VALID", Style::Red);
  }
  return base::format(
      "{} = {}  [{}]\n{}\n{}", styled(spec.name, Style::Bold), base::printable(orUnset(state.value)), source,
      wrapped(spec.help, 4),
      wrapped(base::format("Default: {}. Valid: {}.", orUnset(spec.defaultValue), spec.validValues), 4));
}

}  // namespace

Result<void> run(const SettingsOptions& options) {
  const base::Environment environment = base::currentEnvironment();
  SettingsReport report{{}, base::misspeltSettings(environment)};
  for (std::string& remark : base::ignoredCompatSettings(environment)) report.warnings.push_back(std::move(remark));
  std::vector<std::string> paragraphs;
  for (const base::SettingSpec& spec : base::settingSpecs()) {
    paragraphs.push_back(paragraphOf(report.settings.emplace_back(stateOf(spec, environment))));
  }
  WEFT_TRY(printLine(options.json ? toJson(report) : base::join(paragraphs, "\n\n")));
  for (const std::string& warning : report.warnings) printWarning(warning);
  WEFT_TRY(base::readSettings(environment));
  return {};
}

}  // namespace weft::cli
