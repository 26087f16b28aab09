#include "base/file.h"

#include <array>
#include <cstdio>
#include <memory>

namespace weft::base {

std::string readFile(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  std::string text;
  std::array<char, 4096> chunk{};
  for (size_t count = chunk.size(); file && count == chunk.size();) {
    count = std::fread(chunk.data(), 1, chunk.size(), file.get());
    text.append(chunk.data(), count);
  }
  return text;
}

}  // namespace weft::base
