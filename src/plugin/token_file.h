// The tokens that ranks and aggregators share, from the settings or from a file as people save it.
#pragma once

#include <string_view>

#include "base/settings.h"
#include "coll/proof.h"
#include "weft/status.h"

namespace weft::plugin {

// WEFT_TOKEN, or the one or two in WEFT_TOKEN_FILE. None if neither is set. No error quotes a token.
Result<coll::Tokens> readTokens(const base::Settings& settings);

// Whether readTokens may give another answer later. A pipe can be read only once.
bool canReloadTokens(const base::Settings& settings);

// A token on each line, bare or as WEFT_TOKEN=..., with or without quotes. Comments and other variables are skipped.
// The error completes a sentence that begins with the file's name.
Result<coll::Tokens> parseTokenFile(std::string_view text);

}  // namespace weft::plugin
