// What the errors of the hardware providers mean to a user. docs/providers.md lists the same.
#pragma once

#include <string_view>

#include "weft/status.h"

namespace weft::ofi {

struct Advice {
  std::string_view text;  // empty if there is none
  bool routine = false;   // a fence or the end of a peer causes it too
};

// `provider` is libfabric's name for the whole stack, and `error` that of a completion.
Advice adviceOnTransfer(std::string_view provider, int error);

// Adds the usual cause to the error of a call that opens something.
Error withAdvice(std::string_view provider, Error error);

}  // namespace weft::ofi
