#include "ofi/options.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include <optional>

#include "base/log.h"
#include "base/try.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

Result<void> withTrialEndpoint(const ProviderInfo& provider, const std::function<Result<void>(fid_ep*)>& use) {
  Result<void> opened;
  for (const NicInfo& nic : provider.nics) {
    const auto cq = CompletionQueue::open(provider, nic, WaitObject::None);
    const Info info = provider.library->copy(nic.info.get());
    const auto open = [&](fid_ep** made) { return fi_endpoint((*cq)->domain(), info.get(), made, nullptr); };
    Fid<fid_ep> endpoint;
    opened = cq ? openFid(endpoint, "fi_endpoint", open) : failure(cq.error());
    if (opened) return use(endpoint.get());
  }
  return opened;
}

namespace {

// FI_OPT_EFA_EMULATED_READ and _WRITE, which 1.17's headers lack.
constexpr int kEmulatedRead = FI_OPT_EFA_RNR_RETRY + 1;
constexpr int kEmulatedWrite = FI_OPT_EFA_RNR_RETRY + 2;

// Empty on libfabric 1.17.
std::optional<bool> isEmulated(fid_ep* endpoint, int option) {
  bool emulates = false;
  size_t size = sizeof emulates;
  if (fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &emulates, &size) != 0) return std::nullopt;
  return emulates;
}

// A NIC that does not open is reported later, by withoutBrokenNics.
void examineEfa(ProviderInfo& provider, const std::function<void(fid_ep*)>& learnMore) {
  static_cast<void>(withTrialEndpoint(provider, [&](fid_ep* endpoint) {
    provider.emulatesReads = isEmulated(endpoint, kEmulatedRead).value_or(false);
    provider.writesNatively = !isEmulated(endpoint, kEmulatedWrite).value_or(!kHasEfaOptions);
    learnMore(endpoint);
    return Result<void>();
  }));
}

}  // namespace

#if WEFT_HAS_EFA_OPTIONS
namespace {

static_assert(kEmulatedRead == FI_OPT_EFA_EMULATED_READ && kEmulatedWrite == FI_OPT_EFA_EMULATED_WRITE);

int setFlag(fid_ep* endpoint, int option, bool value) {
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &value, sizeof value);
}

int orderEach128Bytes(fid_ep* endpoint, const fabric::Traits& traits) {
  return setFlag(
      endpoint,
      traits.hasWrites ? FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES : FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES,
      true);
}

void learnFrom(fid_ep* endpoint, ProviderInfo& provider, const Hints& hints) {
  fabric::Traits& traits = provider.traits;
  const BulkCaps bulkCaps = hints.bulkCaps;
  const bool emulated = !provider.writesNatively;
  if (emulated && bulkCaps == BulkCaps::Writes) {
    base::warn("this EFA NIC has no RDMA writes, so libfabric emulates them, slowly. Unset WEFT_PROTOCOL");
  }
  // Prefer tags to emulated writes: efa moves tagged messages by RDMA reads, which such a NIC does have.
  if (bulkCaps == BulkCaps::Tags || (emulated && bulkCaps == BulkCaps::WritesOrTags))
    traits.hasWrites = traits.hasImmediateData = false;
  if (emulated && traits.hasWrites) return;
  provider.asksForOrder = orderEach128Bytes(endpoint, traits) == 0;
  traits.landsWholeWords = traits.landsInOrder128 =
      provider.asksForOrder || (traits.hasWrites && hints.efaOrdersWrites);
}

}  // namespace

void probeOptions(ProviderInfo& provider, const Hints& hints) {
  if (provider.quirks.efaOptions) examineEfa(provider, [&](fid_ep* endpoint) { learnFrom(endpoint, provider, hints); });
}

Result<void> setOptions(fid_ep* endpoint, const ProviderInfo& provider) {
  if (!provider.quirks.efaOptions) return {};
  // Within a host efa would copy through shared memory, where closing the target's endpoint is no fence.
  WEFT_TRY(checkedCall("FI_OPT_SHARED_MEMORY_PERMITTED", [&] {
    const int code = setFlag(endpoint, FI_OPT_SHARED_MEMORY_PERMITTED, false);
    return code == -FI_ENOPROTOOPT ? 0 : code;
  }));
  if (!provider.asksForOrder) return {};
  return checkedCall("asking for 128 bytes in order", [&] { return orderEach128Bytes(endpoint, provider.traits); });
}

#else

void probeOptions(ProviderInfo& provider, const Hints& /*hints*/) {
  if (!provider.quirks.efaOptions) return;
  examineEfa(provider, [](fid_ep* /*endpoint*/) {});
  base::warn(
      "Weft was built with the headers of libfabric {}.{}, which lack EFA's endpoint options. libfabric may then leave "
      "this NIC's RDMA off, which is slow, and NCCL's LL128 protocol stays off. "
      "Build it against libfabric 1.22 or later (--with-libfabric=/opt/amazon/efa)",
      FI_MAJOR_VERSION, FI_MINOR_VERSION);
}

Result<void> setOptions(fid_ep* /*endpoint*/, const ProviderInfo& /*provider*/) { return {}; }

#endif

}  // namespace weft::ofi
