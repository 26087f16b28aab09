// The tokens that ranks and aggregators share, from the settings or from a file as people save it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/settings.h"
#include "coll/proof.h"
#include "fabric/host.h"
#include "host/blocking_call.h"
#include "weft/status.h"

namespace weft::plugin {

// A file may lie on a mount that stalls, so no read waits longer than it is told to.
inline constexpr fabric::Time kTokenFilePatience = std::chrono::seconds(30);

// WEFT_TOKEN, or the one or two in WEFT_TOKEN_FILE. None if neither is set. No error quotes a token.
Result<coll::Tokens> readTokens(const base::Settings& settings, fabric::Time patience = kTokenFilePatience);

// Reads the file again, since a job may outlive a rotation, after which it must no longer trust the old token.
class TokenReloader {
 public:
  explicit TokenReloader(const base::Settings& settings) : path_(settings.token.empty() ? settings.tokenFile : "") {}

  // While an earlier read still hangs, this fails at once.
  Result<coll::Tokens> reload(fabric::Time patience);

 private:
  std::string path_;  // empty if the token is not from a file
  std::optional<host::BlockingCall<coll::Tokens>> reading_;
};

// A token on each line, bare or as WEFT_TOKEN=..., with or without quotes. Comments and other variables are skipped.
// The error completes a sentence that begins with the file's name.
Result<coll::Tokens> parseTokenFile(std::string_view text);

}  // namespace weft::plugin
