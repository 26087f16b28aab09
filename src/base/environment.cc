#include "base/environment.h"

#include <unistd.h>

#include "base/text.h"

namespace weft::base {

Environment currentEnvironment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    if (const size_t equals = assignment.find('='); equals != std::string_view::npos) {
      environment.emplace(assignment.substr(0, equals), assignment.substr(equals + 1));
    }
  }
  return environment;
}

std::string_view lookUp(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string_view() : trim(found->second);
}

}  // namespace weft::base
