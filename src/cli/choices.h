// Words that stand for the values of an enum. `names` goes by value.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/try.h"

namespace weft::cli {

using ChoiceNames = std::span<const std::string_view>;

// "a, b or c".
std::string listOfChoices(ChoiceNames names);
// Case, hyphens and underscores do not matter, so that NCCL's "AllReduce" is "all-reduce".
Result<size_t> findChoice(std::string_view text, ChoiceNames names);

template <class Enum>
Result<Enum> parseChoice(std::string_view text, ChoiceNames names) {
  const size_t index = WEFT_TRY(findChoice(text, names));
  return static_cast<Enum>(index);
}

template <class Enum>
Result<std::vector<Enum>> parseChoices(std::string_view list, ChoiceNames names) {
  std::vector<Enum> choices;
  for (const std::string_view text : base::split(list, ',')) {
    const Enum choice = WEFT_TRY(parseChoice<Enum>(text, names));
    choices.push_back(choice);
  }
  if (choices.empty()) return fail(Status::InvalidArgument, "the list is empty; name {}", listOfChoices(names));
  return choices;
}

}  // namespace weft::cli
