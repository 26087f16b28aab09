// Environment variables as a value, so that what reads them is a pure function.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace weft::base {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment currentEnvironment();

// The value without surrounding spaces. Empty means unset.
std::string_view lookUp(const Environment& environment, std::string_view name);

}  // namespace weft::base
