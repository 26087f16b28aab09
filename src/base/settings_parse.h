// How the values of settings are spelt.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace weft::base {

// `radix` is one integer, or nothing for decimal.
template <class Number, class... Radix>
std::optional<Number> parseNumber(std::string_view text, Number lowest, Number highest, Radix... radix) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, radix...);
  if (error == std::errc() && stop == end && number >= lowest && number <= highest) return number;
  return std::nullopt;
}

inline bool isAuto(std::string_view text) { return lowercase(text) == "auto"; }

}  // namespace weft::base
