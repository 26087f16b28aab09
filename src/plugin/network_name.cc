#include "plugin/network_name.h"

#include <strings.h>

#include <array>

namespace weft::plugin {
namespace {

constexpr std::array<std::string_view, 4> kNetworkNames{"weft", "Libfabric", "AWS Libfabric", "OFI"};

bool answersTo(std::string_view name, std::string_view ncclNet) {
  return name.size() == ncclNet.size() && strncasecmp(name.data(), ncclNet.data(), name.size()) == 0;
}

}  // namespace

std::string_view networkNameFor(std::string_view ncclNet) noexcept {
  for (const std::string_view name : kNetworkNames) {
    if (answersTo(name, ncclNet)) return name;
  }
  return kNetworkNames.front();
}

bool asksForAnotherNetwork(std::string_view ncclNet) noexcept {
  return !ncclNet.empty() && !answersTo(networkNameFor(ncclNet), ncclNet);
}

}  // namespace weft::plugin
