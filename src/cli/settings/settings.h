// weft settings: every setting, as the plugin would read it in this environment.
#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "weft/status.h"

namespace weft::cli {

struct SettingsOptions {
  bool json = false;
};

struct SettingState {
  base::SettingSpec spec;
  std::string value;     // never that of a secret
  std::string variable;  // that it came from; empty for the default
  bool valid = true;
};

struct SettingsReport {
  std::vector<SettingState> settings;
  std::vector<std::string> warnings;  // of variables that are no settings
};

Result<void> run(const SettingsOptions& options);

}  // namespace weft::cli
