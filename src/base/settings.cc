#include "base/settings.h"

#include <algorithm>

#include "base/text.h"

namespace weft::base {
namespace {

std::string suggestionFor(std::string_view unknown) {
  std::vector<std::string> names;
  for (const SettingSpec& spec : ownSettingSpecs()) names.emplace_back(spec.name);
  const std::string_view nearest = nearestWord(unknown, names);
  return nearest.empty() ? base::format("The settings are {}.", join(names))
                         : base::format("Did you mean {}?", nearest);
}

std::string doubtAboutTimeout(std::string_view text, std::chrono::nanoseconds timeout) {
  using namespace std::chrono_literals;
  if (timeout > 0s && timeout < 500ms) {
    return base::format(
        "WEFT_PEER_TIMEOUT={} is so short that a busy peer will count as dead. Use several seconds, or 0 "
        "for never",
        printable(text));
  }
  if (timeout < 2h || !parseCount(text, 0, UINT64_MAX)) return "";
  return base::format(
      "WEFT_PEER_TIMEOUT={} counts in seconds, so a dead peer holds the job for {:.0f} hours. Use a unit, "
      "as in 30s or 5m",
      text, Duration(timeout) / 1h);
}

constexpr std::string_view kPortsFix =
    "Set one bare number in each, as in FI_TCP_PORT_LOW_RANGE=50000 FI_TCP_PORT_HIGH_RANGE=52000";

// Whether it looks like one of the two variables of libfabric's TCP port range, but is not.
bool isMisspeltPortVariable(const std::string& name) {
  for (const char* provider : {"TCP", "NET"}) {
    for (const char* end : {"LOW", "HIGH"}) {
      if (name == base::format("FI_{}_PORT_{}_RANGE", provider, end)) return false;
    }
  }
  const std::string lower = lowercase(name);
  const bool isForTcp = lower.starts_with("fi_tcp_") || lower.starts_with("fi_net_") || lower.starts_with("fi_port");
  return isForTcp && (lower.find("_port") != std::string::npos || lower.find("_range") != std::string::npos);
}

// libfabric ignores a range that it cannot read, and the job then listens where no firewall expects it.
std::string doubtAboutPorts(const Environment& environment) {
  constexpr std::string_view kLow = "FI_TCP_PORT_LOW_RANGE";
  constexpr std::string_view kHigh = "FI_TCP_PORT_HIGH_RANGE";
  const std::string_view low = lookUp(environment, kLow);
  const std::string_view high = lookUp(environment, kHigh);
  if (low.empty() && high.empty()) return "";
  for (const auto& [name, text] : {std::pair(kLow, low), std::pair(kHigh, high)}) {
    const Result<uint64_t> port = parseCount(text, 1, UINT16_MAX);
    if (text.empty() || (port && *port == positiveNumber(environment, name))) continue;
    return base::format("{}={} is not a port, so the job will listen on other ports than you meant. {}", name,
                        printable(text), kPortsFix);
  }
  if (low.empty() || high.empty()) {
    return base::format("{} is not set, so the job will listen on other ports than you meant. {}",
                        low.empty() ? kLow : kHigh, kPortsFix);
  }
  if (positiveNumber(environment, kLow) <= positiveNumber(environment, kHigh)) return "";
  return base::format(
      "{}={} is above {}={}, so both are ignored and the job may listen on any port. Set them the other "
      "way round",
      kLow, low, kHigh, high);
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
    const std::string_view text = spec.textIn(environment);
    if (spec.parse(text.empty() ? spec.defaultValue : text, settings)) continue;
    if (spec.findBadEntry != nullptr) {
      errors.push_back(base::format("{} is not valid: {}.", name, spec.findBadEntry(text)));
    } else {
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

std::vector<std::string> doubtfulSettings(const Environment& environment, const Settings& settings) {
  std::vector<std::string> lines{
      doubtAboutTimeout(unquote(lookUp(environment, "WEFT_PEER_TIMEOUT")), settings.peerTimeout),
      doubtAboutPorts(environment)};
  if (settings.asksForAggregators && settings.aggregators.empty()) {
    lines.emplace_back(
        "WEFT_COLLNET asks for aggregators, but none is named, so it acts as auto. Set WEFT_AGGREGATORS");
  }
  for (const auto& [name, value] : environment) {
    if (trim(value).empty() || !isMisspeltPortVariable(name)) continue;
    lines.push_back(base::format("{} is ignored, since libfabric's port range has two other variables. {}",
                                 printable(name), kPortsFix));
  }
  std::erase(lines, "");
  return lines;
}

std::vector<std::string> ignoredCompatSettings(const Environment& environment) {
  std::vector<std::string> lines = unknownVariables(environment, "ofi_nccl_");
  for (std::string& line : lines) line = base::format("{} has no effect on Weft and is ignored", printable(line));
  return lines;
}

}  // namespace weft::base
