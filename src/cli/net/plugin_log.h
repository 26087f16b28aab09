#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nccl/types.h"

namespace weft::cli {

// Which of a plugin's lines go to standard error.
enum class PluginLog : uint8_t { Nothing, Warnings, WarningsAndInfo };

// The ABI gives a logger no context, so the arguments hold for the whole process: call this before any plugin runs.
nccl::Logger makePluginLogger(std::string prefix, PluginLog shown);
// Changes that from now on, and returns the warnings that have not been shown so far, oldest first.
std::vector<std::string> showPluginLog(PluginLog shown);
// The last warning that the logger got with that word in it, whether it showed it or not.
std::string lastPluginWarning(std::string_view word = {});
std::string lastPluginWarningWithout(std::string_view word);

}  // namespace weft::cli
