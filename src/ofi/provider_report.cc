#include "ofi/provider_report.h"

#include <algorithm>

#include "base/text.h"
#include "base/try.h"
#include "ofi/provider_info.h"

namespace weft::ofi {
namespace {

bool mentions(const ProviderReport& report, std::string_view provider) {
  return std::any_of(report.entries.begin(), report.entries.end(), [&](const ProviderReport::Entry& entry) {
    return entry.provider == provider || coreOf(entry.provider) == provider;
  });
}

}  // namespace

Result<ProviderReport> reportProviders(const Hints& hints, std::string_view chosen) {
  const Library& library = *WEFT_TRY(Library::load());
  const auto interfaces = WEFT_TRY(topo::readInterfaces());
  ProviderReport report{library.versionText(),
                        library.path(),
                        library.whyBundled(),
                        base::format("{}.{}", FI_MAJOR_VERSION, FI_MINOR_VERSION),
                        FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 20),
                        {}};

  bool decided = false;
  for (const Candidate& candidate : rankProviders(hints.provider)) {
    const OrRejection<ProviderInfo> provider = queryProvider(library, candidate, hints, interfaces);
    ProviderReport::Entry& entry = report.entries.emplace_back(ProviderReport::Entry{candidate.name, false, {}});
    if (!provider) {
      entry.reason = provider.error().message;
    } else if (decided) {
      entry.reason = base::format("ranks below {}", chosen);
    } else {
      decided = entry.chosen = provider->traits.provider == chosen;
      entry.reason = decided ? "ranks highest of those that work" : "has NICs, but could not be started";
    }
  }
  for (const Candidate& usual : rankProviders("")) {
    if (!mentions(report, usual.name)) report.entries.push_back({usual.name, false, "is ruled out by FI_PROVIDER"});
  }
  for (const std::string& other : library.providers()) {
    if (!mentions(report, other)) report.entries.push_back({other, false, "is tried only if FI_PROVIDER names it"});
  }
  return report;
}

}  // namespace weft::ofi
