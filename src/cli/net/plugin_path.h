#pragma once

#include <string>
#include <vector>

#include "weft/status.h"

namespace weft::cli {

inline constexpr const char* kOwnPlugin = "libnccl-net-weft.so";

// The plugin that was built or installed with this program, wherever the two have been moved to.
Result<std::string> findOwnPlugin();

bool isOwnPlugin(const std::string& path);

// A path under which dlopen loads that library once more, with state of its own. It lasts as long as the process.
Result<std::string> copyOfLibrary(const std::string& path);

// The plugins to run, in a form for dlopen: Weft's own, if wanted and not among those named, and then those named.
Result<std::vector<std::string>> choosePlugins(const std::vector<std::string>& named, bool withOwn);

}  // namespace weft::cli
