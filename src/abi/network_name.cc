#include "abi/network_name.h"

#include <cstdlib>

#include "plugin/network_name.h"

namespace weft::abi {

constinit std::array<char, 16> networkName{};

namespace {

[[gnu::constructor]] void takeNetworkName() {
  const char* asked = std::getenv("NCCL_NET");
  plugin::networkNameFor(asked == nullptr ? "" : asked).copy(networkName.data(), networkName.size() - 1);
}

}  // namespace
}  // namespace weft::abi
