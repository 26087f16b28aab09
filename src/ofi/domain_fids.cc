#include "ofi/domain_fids.h"

#include <new>
#include <utility>

#include "base/try.h"
#include "ofi/efa_settings.h"

namespace weft::ofi {
namespace {

Result<std::unique_ptr<DomainFids>> openNewFids(const ProviderInfo& provider, const NicInfo& nic) {
  EnvironmentDefaults defaults;
  const EfaRelease release = EfaRelease::of(*nic.info);
  if (provider.quirks.efaProtocol && release.readsThresholdsInEachDomain()) suggestEfaThresholds(defaults, release);
  auto fids = std::make_unique<DomainFids>();
  const Info info = provider.library->copy(nic.info.get());
  WEFT_TRY(openFid(fids->fabric, "fi_fabric",
                   [&](fid_fabric** made) { return provider.library->openFabric(*info->fabric_attr, made); }));
  WEFT_TRY(openFid(fids->domain, "fi_domain",
                   [&](fid_domain** made) { return fi_domain(fids->fabric.get(), info.get(), made, nullptr); }));
  if (provider.quirks.leaksInfos) fids->leakedInfos.emplace(*provider.library, *fids->fabric, *fids->domain);
  return fids;
}

std::unique_ptr<DomainFids> takeSpare(SpareDomains& spares) {
  const std::lock_guard lock(spares.mutex);
  if (spares.unused.empty()) return nullptr;
  std::unique_ptr<DomainFids> fids = std::move(spares.unused.back());
  spares.unused.pop_back();
  return fids;
}

void keepSpare(SpareDomains& spares, std::unique_ptr<DomainFids> fids) noexcept try {
  const std::lock_guard lock(spares.mutex);
  spares.unused.push_back(std::move(fids));
} catch (const std::bad_alloc&) {
  // The domain closes instead.
}

}  // namespace

Result<std::shared_ptr<DomainFids>> openDomainFids(const ProviderInfo& provider, const NicInfo& nic) {
  std::unique_ptr<DomainFids> fids = nic.spareDomains ? takeSpare(*nic.spareDomains) : nullptr;
  if (!fids) fids = WEFT_TRY(openNewFids(provider, nic));
  if (!nic.spareDomains) return std::shared_ptr(std::move(fids));
  return std::shared_ptr<DomainFids>(fids.release(), [spares = nic.spareDomains](DomainFids* unused) {
    keepSpare(*spares, std::unique_ptr<DomainFids>(unused));
  });
}

}  // namespace weft::ofi
