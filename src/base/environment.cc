#include "base/environment.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/text.h"

namespace weft::base {
namespace {

// An array that `environ` points or once pointed to. It is never freed, since getenv may still be reading it.
struct EnvironmentArray {
  std::string assignment;
  std::vector<char*> entries;
  EnvironmentArray* previous = nullptr;
};

std::atomic<EnvironmentArray*> newestArray{nullptr};  // keeps them all reachable, for leak checkers

}  // namespace

Environment currentEnvironment() {
  Environment environment;
  for (char** entry = std::atomic_ref(environ).load(); entry != nullptr && *entry != nullptr; ++entry) {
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

std::optional<size_t> positiveNumber(const Environment& environment, std::string_view name) {
  const long long number = std::strtoll(std::string(lookUp(environment, name)).c_str(), nullptr, 0);
  return number > 0 ? std::optional(static_cast<size_t>(number)) : std::nullopt;
}

void setVariable(std::string_view name, std::optional<std::string_view> value) {
  const std::string prefix = std::string(name) + '=';
  auto array = std::make_unique<EnvironmentArray>();
  if (value) array->assignment = prefix + std::string(*value);
  char** current = std::atomic_ref(environ).load();
  do {
    array->entries.clear();
    std::string_view replaced;
    for (char** entry = current; entry != nullptr && *entry != nullptr; ++entry) {
      if (!std::string_view(*entry).starts_with(prefix)) {
        array->entries.push_back(*entry);
      } else if (replaced.empty()) {
        replaced = *entry;
      }
    }
    if (replaced == array->assignment) return;
    if (value) array->entries.push_back(array->assignment.data());
    array->entries.push_back(nullptr);
  } while (!std::atomic_ref(environ).compare_exchange_strong(current, array->entries.data()));
  EnvironmentArray* kept = array.release();
  kept->previous = newestArray.exchange(kept);
}

}  // namespace weft::base
