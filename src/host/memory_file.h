#pragma once

#include <string>
#include <string_view>

#include "host/descriptor.h"
#include "weft/status.h"

namespace weft::host {

// A file that exists only in this process's memory, for as long as this object does.
class MemoryFile {
 public:
  static Result<MemoryFile> create(const char* name, std::string_view content);
  // Whether this is the path of such a file, in any process.
  static bool isPathOfOne(std::string_view path);

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  Descriptor descriptor_;
  std::string path_;
};

}  // namespace weft::host
