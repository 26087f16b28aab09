// The traits that src/ofi reports for the real providers, for the simulated fabric to take on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fabric/fabric.h"

namespace weft::sim {

enum class Protocol : uint8_t { Rdma, SendRecv };

enum class Provider : uint8_t {
  Tcp,
  Efa,
  OrderedEfa,  // efa on a NIC that lands each 128 bytes in order
  EfaDirect,   // has no tags, and so no SENDRECV
  OrderedEfaDirect,
  Cxi,
  Verbs,
};

inline constexpr std::array kHardwareProviders{Provider::Efa,       Provider::OrderedEfa,
                                               Provider::EfaDirect, Provider::OrderedEfaDirect,
                                               Provider::Cxi,       Provider::Verbs};

fabric::Traits traitsOf(Provider provider, Protocol protocol = Protocol::Rdma);
// The eager limit that the plugin sets on such a provider.
size_t shippedEagerBytes(const fabric::Traits& traits);

}  // namespace weft::sim
