// Weft's settings. One table drives parsing, defaults, spelling suggestions and the documentation.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"
#include "base/host_port.h"
#include "base/packing.h"
#include "base/parse.h"
#include "weft/status.h"

namespace weft::base {

inline constexpr size_t kMaxWorkersSetting = 16;
inline constexpr size_t kMaxAggregators = 1024;
inline constexpr uint16_t kAggregatorPort = 7500;
inline constexpr size_t kMaxTokenBytes = 1024;

enum class Protocol : uint8_t { Rdma, SendRecv };

std::string_view nameOf(Protocol protocol);

enum class CollNetMode : uint8_t { Auto, Embedded, Off };

// aws-ofi-nccl's settings, under their OFI_NCCL_ names. An empty optional means "auto".
struct CompatSettings {
  std::optional<bool> useIpv6Tcp;
  std::string excludeTcpIf;
  std::optional<size_t> nicDupConns;
  bool cudaFlushEnable = false;
  bool gdrFlushDisable = false;
  bool disableDmabuf = false;
  bool mrCacheDisable = false;
  std::optional<float> netLatency;
  std::optional<size_t> forceNumRails;
  std::optional<size_t> eagerMaxSize;  // zero if only empty messages may go eagerly
};

// An empty optional means "auto": the plugin decides.
struct Settings {
  std::optional<Protocol> protocol;
  std::string nics;
  std::optional<size_t> workers;
  Packing packing = Packing::Auto;
  std::optional<bool> oneSided;
  std::chrono::nanoseconds peerTimeout{};
  CollNetMode collNet = CollNetMode::Auto;
  bool asksForAggregators = false;  // by name; the mode is Auto
  std::vector<HostPort> aggregators;
  std::string token;
  std::string tokenFile;
  CompatSettings compat;
};

struct SettingSpec {
  std::string_view name;
  std::string_view alias{};  // aws-ofi-nccl's name for it, read if `name` is unset; may be empty
  std::string_view type;
  std::string_view defaultValue;
  std::string_view validValues;
  std::string_view help;
  bool (*parse)(std::string_view text, Settings& settings);      // false if the text is malformed
  bool secret = false;                                           // its value is never shown
  std::string (*findBadEntry)(std::string_view text) = nullptr;  // for a long list, whose error names only that

  // The variable to read: the name, or the alias if the name is unset.
  [[nodiscard]] std::string_view variableIn(const Environment& environment) const {
    return unquote(lookUp(environment, name)).empty() && !alias.empty() ? alias : name;
  }
  // Empty if it is unset.
  [[nodiscard]] std::string_view textIn(const Environment& environment) const {
    return unquote(lookUp(environment, variableIn(environment)));
  }
};

std::span<const SettingSpec> ownSettingSpecs();     // WEFT_
std::span<const SettingSpec> compatSettingSpecs();  // OFI_NCCL_
std::vector<SettingSpec> settingSpecs();            // both

// The error names every malformed setting, with its valid values.
Result<Settings> readSettings(const Environment& environment);

// One warning for each variable that starts like a setting but is none.
std::vector<std::string> misspeltSettings(const Environment& environment);
// One warning for each value that is valid, but can hardly be what the user means.
std::vector<std::string> doubtfulSettings(const Environment& environment, const Settings& settings);
// One INFO line for each OFI_NCCL_ variable that Weft ignores.
std::vector<std::string> ignoredCompatSettings(const Environment& environment);

}  // namespace weft::base
