#pragma once

#include <string>

namespace weft::base {

// A small file, such as one under /sys. Empty if it cannot be read.
std::string readFile(const std::string& path);

}  // namespace weft::base
