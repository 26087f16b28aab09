// What `weft doctor` tells of libfabric and its providers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ofi/provider.h"
#include "weft/status.h"

namespace weft::ofi {

struct Survey {
  struct Verdict {
    std::string provider;
    bool chosen = false;
    std::string reason;  // follows the provider's name
  };

  std::string version;
  std::string path;
  std::string headerVersion;  // that Weft was built with
  bool headersHaveDmaBuf = false;
  std::vector<Verdict> verdicts;  // best first
};

// `chosen` is the provider that these wishes led to, or empty if they led to none.
Result<Survey> surveyProviders(const Wishes& wishes, std::string_view chosen);

}  // namespace weft::ofi
