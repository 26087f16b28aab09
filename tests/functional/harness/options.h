// The command line that both test programs share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::functional {

struct Options {
  std::vector<std::string> patterns;
  std::vector<std::string> exclusions;
  int abi = 0;  // 0 leaves the choice to the program
  int rails = 0;
  int jobs = 12;
  bool list = false;
  bool verbose = false;

  [[nodiscard]] bool selects(const std::string& caseName) const;
  // Fails on a pattern that matches no case, so that a renamed case cannot drop out of a script unnoticed.
  void checkEachPatternMatches(const std::vector<std::string>& caseNames) const;
};

// Also applies --plugin and --strict. Exits on a mistake.
Options parseOptions(std::span<char*> arguments);

void setVariable(const char* name, const std::string& value);
// Empty if unset.
std::string_view variable(const char* name);

}  // namespace weft::functional
