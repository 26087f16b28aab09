#pragma once

#include <net/if.h>

#include <span>
#include <vector>

#include "fabric/fabric.h"
#include "ofi/provider_info.h"

namespace weft::ofi {

// Knows which NICs have an interface that is without carrier, set down or removed. It watches the network namespace in
// which it was made. NICs that have no interface, and all where netlink is forbidden, count as having carrier.
//
// The kernel holds back the news of a lost carrier until a second after the previous change of any link on the host.
// Its count of carrier changes in /sys is never late, so that is read too.
class CarrierWatch {
 public:
  explicit CarrierWatch(std::span<const NicInfo> nics);
  CarrierWatch(const CarrierWatch&) = delete;
  CarrierWatch& operator=(const CarrierWatch&) = delete;
  ~CarrierWatch();

  // One system call and one for each NIC, unless a link has changed. Never blocks.
  fabric::NicSet nicsWithoutCarrier();

 private:
  struct Watched {
    size_t nic;
    ifreq interface;  // its name
    int index;
    int changesFile = -1;
    bool hasCarrierWhenOdd = false;  // that count
  };

  void openChangesFile(Watched& watched) const;
  [[nodiscard]] bool takeEvents() const;
  [[nodiscard]] bool isRunning(const Watched& watched) const;
  void readFlags();

  int socket_ = -1;
  std::vector<Watched> watched_;
  fabric::NicSet notRunning_ = 0;
};

}  // namespace weft::ofi
