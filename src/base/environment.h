// Environment variables as a value, so that what reads them is a pure function.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace weft::base {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment currentEnvironment();

// The value without surrounding spaces. Empty means unset.
std::string_view lookUp(const Environment& environment, std::string_view name);

// Another library's numeric variable, read as NCCL and libfabric read theirs. Null unless it is above zero.
std::optional<size_t> positiveNumber(const Environment& environment, std::string_view name);

// The only way in which Weft changes the process's environment. No value removes the variable.
// Unlike setenv, it is safe while other threads call getenv: it frees and moves nothing that they may be reading.
void setVariable(std::string_view name, std::optional<std::string_view> value);

}  // namespace weft::base
