#pragma once

#include <string_view>

namespace weft::base {

// The release and, where it is known, the commit: "0.2.0+gf3cd119". The build generates the definition.
std::string_view version();

}  // namespace weft::base
