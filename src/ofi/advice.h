// What the errors of the hardware providers mean to a user. docs/providers.md lists the same.
#pragma once

#include <string_view>

#include "weft/status.h"

namespace weft::ofi {

struct Advice {
  std::string_view text;  // empty if there is none
  bool routine = false;   // logged as INFO, since a fence or a peer's exit causes it too
};

// `provider` is the full prov_name, such as "verbs;ofi_rxm". The errors are the `err` and `prov_errno` of a failed
// completion. The result is the error that the newest libfabric would have given.
int errorOfTransfer(std::string_view provider, int error, int providerError);
Advice adviceOnTransfer(std::string_view provider, int error);

// Appends the usual cause to the error from a failed libfabric call such as fi_domain.
Error withAdvice(std::string_view provider, Error error);

}  // namespace weft::ofi
