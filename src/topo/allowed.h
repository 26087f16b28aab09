// Which addresses the user's settings allow to carry TCP.
#pragma once

#include <string>
#include <vector>

#include "base/ip_address.h"
#include "topo/interfaces.h"
#include "topo/nic_filter.h"

namespace weft::topo {

// The user's settings. Empty means unset.
struct NicHints {
  std::string nics;                                                // WEFT_NICS: NICs of any provider
  std::string socketIfname;                                        // NCCL_SOCKET_IFNAME: interfaces that carry TCP
  base::IpAddress::Family family = base::IpAddress::Family::None;  // NCCL_SOCKET_FAMILY
  std::string excluded{};                                          // OFI_NCCL_EXCLUDE_TCP_IF: whole names
  bool ipv4Only = false;                                           // OFI_NCCL_USE_IPV6_TCP=0, which wins over `family`
  std::string tcpIface{};                                          // FI_TCP_IFACE: a whole name
  base::IpAddress commId{};                                        // the host in NCCL_COMM_ID
};

// Every address, and once more each interface that has none.
std::vector<NicIdentity> identitiesOf(const std::vector<NetInterface>& interfaces);

// The arguments outlive this object.
class AllowedAddresses {
 public:
  AllowedAddresses(const std::vector<NetInterface>& interfaces, const NicHints& hints);

  [[nodiscard]] bool admits(const NetInterface& interface, const InterfaceAddress& address) const;
  // Whether the settings rule out all of the interface, for another reason than its address family.
  [[nodiscard]] bool excludes(const NetInterface& interface) const;
  // The setting that does so, as NAME=value. Empty if there is none.
  [[nodiscard]] std::string whatExcludes(const NetInterface& interface) const;
  // Whether the user has said what to use, and not just what to avoid.
  [[nodiscard]] bool areNamed() const;

  // Says what was asked for, what exists and what to change.
  [[nodiscard]] std::string explainNone() const;
  // One for each setting that has entries which match nothing.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  struct List {
    std::string variable;
    std::string value;
    NicFilter filter;
  };

  [[nodiscard]] bool listsAdmit(const NicIdentity& nic) const;
  [[nodiscard]] bool isInExcludeTcpIf(const std::string& label) const;
  [[nodiscard]] bool admitsOnlyExcluded(const NicFilter& filter) const;
  void followCommId();

  const std::vector<NetInterface>& interfaces_;
  const NicHints& hints_;
  std::vector<NicIdentity> known_;
  std::vector<List> lists_;  // an address must pass all
};

}  // namespace weft::topo
