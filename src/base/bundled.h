// The libraries in the tarball's lib/weft. scripts/tarball gives their files and symbols private names, so that they
// cannot mix with the host's copies in one process.
#pragma once

#include <string>
#include <string_view>

namespace weft::base {

// dlopen's handle, for the usual file name, such as "libfabric.so.1". Null if Weft does not come from the tarball.
void* openBundled(std::string_view file);

inline std::string bundledSymbol(std::string_view name) { return "weft_" + std::string(name); }

}  // namespace weft::base
