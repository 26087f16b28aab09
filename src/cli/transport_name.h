#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace weft::cli {

// A provider and a protocol, for people. The protocol's name "rdma" would suggest RDMA hardware where there is none,
// and libfabric 1.17 calls its TCP provider "net".
inline std::string describeTransport(std::string_view provider, std::string_view protocol) {
  const std::string_view core = provider.substr(0, provider.find(';'));
  const bool isTcp = core == "tcp" || core == "net" || core == "sockets";
  if (!isTcp && core != "udp") return base::format("{}, protocol {}", provider, protocol);
  return base::format("plain {}, {}", isTcp ? "TCP" : "UDP", protocol == "rdma" ? "striped" : protocol);
}

}  // namespace weft::cli
