// Formatting and small string helpers. Only text.cc compiles fmt's implementation: call base::format, not fmt::format.
#pragma once

#define FMT_ASSERT(condition, message) static_cast<void>(0)  // would need a symbol from the library
#include <fmt/core.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::base {

std::string formatErased(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return formatErased(pattern, fmt::make_format_args(arguments...));
}

std::string join(std::span<const std::string> items, std::string_view separator = ", ");
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
// The trimmed pieces between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view text, char separator);
// Text from the network, made safe for a log line.
std::string printable(std::string_view text);
// What an errno value means. If it means that a resource limit was hit, also the limit and how to raise it.
std::string explainErrno(int code);

}  // namespace weft::base
