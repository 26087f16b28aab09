// What `weft doctor` reports about libfabric and its providers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ofi/provider.h"
#include "weft/status.h"

namespace weft::ofi {

struct ProviderReport {
  struct Entry {
    std::string provider;
    bool chosen = false;
    std::string reason;  // worded to follow the provider's name
  };

  std::string version;
  std::string path;
  std::string whyBundled;     // see Library
  std::string headerVersion;  // that Weft was built with
  bool headersHaveDmaBuf = false;
  std::vector<Entry> entries;  // best first
};

// `chosen` is the provider that chooseProvider picked for these hints, or empty if it failed.
Result<ProviderReport> reportProviders(const Hints& hints, std::string_view chosen);

}  // namespace weft::ofi
