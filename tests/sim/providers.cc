#include "sim/providers.h"

#include <algorithm>

#include "link/setup.h"

namespace weft::sim {
namespace {

fabric::Traits commonTraits(const char* provider) {
  return {.provider = provider,
          .wireFamily = "sim",
          .maxSendBytes = link::kMaxEagerBytes + link::kMaxHeaderBytes,
          .maxBulkBytes = kMaxMessageBytes,
          .hasWrites = true,
          .hasImmediateData = true,
          .hasTags = true};
}

// What efa and verbs have in common.
fabric::Traits rdmaCoreTraits(const char* provider) {
  fabric::Traits traits = commonTraits(provider);
  traits.keyBytes = 4;
  traits.providerPicksKeys = traits.virtualAddresses = traits.needsLocalRegion = true;
  return traits;
}

fabric::Traits efaTraits(const char* provider, bool ordered, Protocol protocol) {
  fabric::Traits traits = rdmaCoreTraits(provider);
  traits.hasWrites = traits.hasImmediateData = protocol == Protocol::Rdma;
  traits.landsWholeWords = traits.landsInOrder128 = ordered;
  traits.tearsWordsOnGpus = !ordered;
  traits.retransmitsAfter = std::chrono::milliseconds(100);
  return traits;
}

fabric::Traits efaProtocolTraits(const char* provider, bool ordered, Protocol protocol) {
  fabric::Traits traits = efaTraits(provider, ordered, protocol);
  traits.buffersEarlyMessages = traits.closesLate = true;
  traits.maxUnreadWrites = traits.hasWrites ? 1100 : 0;  // just enough for the largest message, so that it is met
  return traits;
}

fabric::Traits efaDirectTraits(const char* provider, bool ordered) {
  fabric::Traits traits = efaTraits(provider, ordered, Protocol::Rdma);
  traits.hasTags = false;
  traits.maxSendBytes = 8928;  // the MTU
  traits.maxBulkBytes = size_t{1} << 30;
  return traits;
}

}  // namespace

fabric::Traits traitsOf(Provider provider, Protocol protocol) {
  fabric::Traits traits;
  switch (provider) {
    case Provider::Tcp:
      traits = commonTraits("tcp");
      traits.cheapEndpoints = traits.cpuCopies = traits.needsChecksums = true;
      break;
    case Provider::Efa:
      return efaProtocolTraits("efa", false, protocol);
    case Provider::OrderedEfa:
      return efaProtocolTraits("ordered efa", true, protocol);
    case Provider::EfaDirect:
      return efaDirectTraits("efa-direct", false);
    case Provider::OrderedEfaDirect:
      return efaDirectTraits("ordered efa-direct", true);
    case Provider::Cxi:
      traits = commonTraits("cxi");
      traits.keyBytes = 4;
      traits.hasWrites = protocol == Protocol::Rdma;
      traits.hasImmediateData = false;
      traits.tearsWordsOnGpus = traits.closesLate = true;
      traits.retransmitsAfter = std::chrono::milliseconds(2150);
      break;
    case Provider::Verbs:
      traits = rdmaCoreTraits("verbs");
      traits.hasTags = protocol == Protocol::SendRecv;
      traits.queuePerPeer = true;
      traits.retransmitsAfter = std::chrono::milliseconds(2150);
      break;
  }
  return traits;
}

size_t shippedEagerBytes(const fabric::Traits& traits) {
  return std::min(link::kMaxEagerBytes, traits.maxSendBytes - link::kMaxHeaderBytes);
}

}  // namespace weft::sim
