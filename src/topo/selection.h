// Which interfaces carry traffic: a pure function of what exists and what the user asked for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/ip_address.h"
#include "topo/interfaces.h"
#include "weft/status.h"

namespace weft::topo {

// The user's settings. Empty means unset.
struct NicHints {
  std::string nics;                                                // WEFT_NICS: NICs of any provider
  std::string socketIfname;                                        // NCCL_SOCKET_IFNAME: interfaces that carry TCP
  base::IpAddress::Family family = base::IpAddress::Family::None;  // NCCL_SOCKET_FAMILY
  std::string excluded{};                                          // OFI_NCCL_EXCLUDE_TCP_IF: whole names
  bool ipv4Only = false;                                           // OFI_NCCL_USE_IPV6_TCP=0, which wins over `family`

  [[nodiscard]] const std::string& interfaceList() const { return nics.empty() ? socketIfname : nics; }
};

// A list of names in NCCL's syntax: comma-separated prefixes, each with an optional ":port".
// A leading "^" turns it into a list of exclusions, and then "=" asks for whole names. An empty list admits everything.
class NameFilter {
 public:
  explicit NameFilter(std::string_view list);

  [[nodiscard]] bool admits(std::string_view name) const;
  // Whether it says what to use, and not just what to avoid.
  [[nodiscard]] bool isAllowList() const { return !excludes_ && !names_.empty(); }

 private:
  std::vector<std::string> names_;
  bool excludes_ = false;
  bool exact_ = false;
};

struct ChosenInterface {
  std::string name;
  InterfaceAddress address;
  uint32_t speedMbps = kAssumedSpeedMbps;
  std::string pciAddress;
};

// The interfaces that the user named, or else the fastest ones of the best kind. Never an empty list: the error says
// what was asked for, what exists and what to change.
Result<std::vector<ChosenInterface>> chooseInterfaces(const std::vector<NetInterface>& interfaces,
                                                      const NicHints& hints);

}  // namespace weft::topo
