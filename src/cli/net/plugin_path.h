#pragma once

#include <string>
#include <vector>

#include "weft/status.h"

namespace weft::cli {

// The plugin that was built or installed with this program, wherever the two have been moved to.
Result<std::string> findOwnPlugin();

// The plugins to run, in a form for dlopen: Weft's own, if wanted and not among those named, and then those named.
Result<std::vector<std::string>> choosePlugins(const std::vector<std::string>& named, bool withOwn);

}  // namespace weft::cli
