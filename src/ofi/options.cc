#include "ofi/options.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include "base/log.h"
#include "ofi/engine.h"

namespace weft::ofi {

#if WEFT_HAS_EFA_OPTIONS
namespace {

int setFlag(fid_ep* endpoint, int option, bool value) {
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &value, sizeof value);
}

int orderEach128Bytes(fid_ep* endpoint, const fabric::Traits& traits) {
  return setFlag(
      endpoint,
      traits.hasWrites ? FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES : FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES,
      true);
}

bool emulatesWrites(fid_ep* endpoint) {
  bool emulates = false;
  size_t size = sizeof emulates;
  return fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_EFA_EMULATED_WRITE, &emulates, &size) == 0 && emulates;
}

void learnFrom(fid_ep* endpoint, fabric::Traits& traits, Need need) {
  const bool emulated = emulatesWrites(endpoint);
  if (emulated && need == Need::Writes) {
    base::warn("this EFA NIC has no RDMA writes, so libfabric emulates them, slowly. Unset WEFT_PROTOCOL");
  }
  // Tagged messages are read by the NIC even where it cannot write.
  if (need == Need::Tags || (emulated && need == Need::WritesOrTags))
    traits.hasWrites = traits.hasImmediateData = false;
  if ((emulated && traits.hasWrites) || orderEach128Bytes(endpoint, traits) != 0) return;
  traits.landsWholeWords = traits.landsInOrder128 = true;
}

}  // namespace

void probeOptions(Offer& offer, Need need) {
  if (!offer.quirks.efaOptions) return;
  for (const OfferedNic& nic : offer.nics) {
    const auto engine = Engine::open(offer, nic, Waiting::Never);
    const Info info = offer.library->copy(nic.info.get());
    Fid<fid_ep> endpoint;
    if (engine && create(endpoint, "fi_endpoint",
                         [&](fid_ep** made) { return fi_endpoint((*engine)->domain(), info.get(), made, nullptr); })) {
      return learnFrom(endpoint.get(), offer.traits, need);
    }
  }
}

Result<void> setOptions(fid_ep* endpoint, const Offer& offer) {
  if (!offer.quirks.efaOptions) return {};
  // Within a host efa would copy through shared memory, where closing the target's endpoint is no fence.
  Result<void> step = attempt("FI_OPT_SHARED_MEMORY_PERMITTED", [&] {
    const int code = setFlag(endpoint, FI_OPT_SHARED_MEMORY_PERMITTED, false);
    return code == -FI_ENOPROTOOPT ? 0 : code;
  });
  if (step && offer.traits.landsInOrder128) {
    step = attempt("asking for 128 bytes in order", [&] { return orderEach128Bytes(endpoint, offer.traits); });
  }
  return step;
}

#else

void probeOptions(Offer& offer, Need /*need*/) {
  if (!offer.quirks.efaOptions) return;
  base::warn(
      "Weft was built with the headers of libfabric {}.{}, which lack EFA's endpoint options. It cannot tell whether "
      "this NIC has RDMA writes or keeps 128 bytes in order, so it may be slow, and NCCL's LL128 protocol stays off. "
      "Build it against libfabric 1.22 or later (--with-libfabric=/opt/amazon/efa)",
      FI_MAJOR_VERSION, FI_MINOR_VERSION);
}

Result<void> setOptions(fid_ep* /*endpoint*/, const Offer& /*offer*/) { return {}; }

#endif

}  // namespace weft::ofi
