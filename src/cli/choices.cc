#include "cli/choices.h"

namespace weft::cli {
namespace {

std::string lettersOf(std::string_view word) {
  std::string letters = base::lowercase(word);
  std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
  return letters;
}

}  // namespace

std::string listOfChoices(ChoiceNames names) {
  const std::vector<std::string> others(names.begin(), names.end() - 1);
  return base::format("{} or {}", base::join(others), names.back());
}

Result<size_t> findChoice(std::string_view text, ChoiceNames names) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (lettersOf(text) == lettersOf(names[index])) return index;
  }
  return fail(Status::InvalidArgument, "'{}' is not {}", text, listOfChoices(names));
}

}  // namespace weft::cli
