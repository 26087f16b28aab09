// For the files that make JSON. All are in this folder, so that nlohmann-json, which is slow to compile, is in one
// unit.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/version.h"

namespace weft::cli {

using Json = nlohmann::ordered_json;

inline constexpr int kOneLine = -1;
inline constexpr int kIndent = 2;

// Invalid UTF-8 is replaced, since paths and device names may hold any bytes.
inline std::string dump(const Json& fields, int indent = kIndent) {
  Json document = {{"weft_version", base::version()}};
  document.update(fields);
  return document.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline Json orNull(std::string_view text) { return text.empty() ? Json() : Json(text); }

template <class Number>
Json orNull(const std::optional<Number>& number) {
  return number ? Json(*number) : Json();
}

}  // namespace weft::cli
