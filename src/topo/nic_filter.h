// A user's list of NICs, as in WEFT_NICS, NCCL_SOCKET_IFNAME and NCCL_IB_HCA.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ip_address.h"

namespace weft::topo {

// One address of a NIC, with all that an entry can call it by.
struct NicIdentity {
  std::string name;  // an adapter's name, or the label of an interface's address, as in "eth0" or "eth0:1"
  base::IpAddress ip{};
  unsigned port = 0;         // of an adapter, from 1; zero if it has none or it is unknown
  std::string interface {};  // of an adapter; excluding that excludes the adapter too
};

// NCCL's syntax: prefixes of names with commas between them, each with an optional ":port". A leading "^" makes them
// all exclusions, and a leading "=" whole names. Beyond that, a single entry may have those marks, or be a subnet, a
// pattern as in "eth*" or a range as in "eth[0-3]".
class NicFilter {
 public:
  // What follows a colon is a port, unless one of `known` has the whole entry as its label.
  explicit NicFilter(std::string_view list, std::span<const NicIdentity> known = {});

  // An empty list admits everything.
  [[nodiscard]] bool admits(const NicIdentity& nic) const;
  // Whether it says what to use, and not just what to avoid.
  [[nodiscard]] bool isAllowList() const;

  struct Unmatched {
    std::string text;
    bool excludes;
  };
  [[nodiscard]] std::vector<Unmatched> unmatched(std::span<const NicIdentity> nics) const;
  // The first entry whose colon begins neither a label nor a port, or else empty. As in NCCL, its end is ignored.
  [[nodiscard]] std::string firstWithBadPort() const;

 private:
  struct Entry {
    std::string text;
    bool excludes = false;
    bool exact = false;
    std::string name{};
    unsigned port = 0;
    bool hasBadPort = false;
    std::optional<base::IpAddress> subnet{};
    unsigned prefixBits = 0;

    bool parseSubnet();
    void parseName(std::span<const NicIdentity> known);
    [[nodiscard]] bool matches(const NicIdentity& nic) const;
  };

  std::vector<Entry> entries_;
};

}  // namespace weft::topo
