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
  std::string variable;  // the environment variable that gave the value; empty for the default
  std::string file;      // NCCL's configuration file, if the variable comes from there
  bool valid = true;
};

struct SettingsReport {
  std::vector<SettingState> settings;
  std::vector<std::string> warnings;  // about variables that are misspelt, ignored or doubtful
};

Result<void> run(const SettingsOptions& options);

}  // namespace weft::cli
