#include "ofi/carrier.h"

// The C library's headers must come before the kernel's.
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>

namespace weft::ofi {

CarrierWatch::CarrierWatch(std::span<const NicInfo> nics) {
  if (std::all_of(nics.begin(), nics.end(), [](const NicInfo& nic) { return nic.scope == 0; })) return;
  watched_.reserve(nics.size());
  socket_ = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
  const sockaddr_nl linkEvents{AF_NETLINK, 0, 0, RTMGRP_LINK};
  if (socket_ < 0 || bind(socket_, reinterpret_cast<const sockaddr*>(&linkEvents), sizeof linkEvents) != 0) return;
  for (size_t nic = 0; nic < nics.size(); ++nic) {
    Watched watched{nic, {}, static_cast<int>(nics[nic].scope)};
    watched.interface.ifr_ifindex = watched.index;
    if (ioctl(socket_, SIOCGIFNAME, &watched.interface) == 0) watched_.push_back(watched);
  }
  readFlags();
}

CarrierWatch::~CarrierWatch() {
  if (socket_ >= 0) close(socket_);
}

// Events are not parsed. Each only says that the flags must be read again, so it does no harm if some are lost.
fabric::NicSet CarrierWatch::nicsWithoutCarrier() {
  if (!watched_.empty() && takeEvents()) readFlags();
  return withoutCarrier_;
}

bool CarrierWatch::takeEvents() const {
  constexpr int kMostAtOnce = 256;
  int taken = 0;
  while (taken < kMostAtOnce && (recv(socket_, nullptr, 0, 0) >= 0 || errno == ENOBUFS)) ++taken;
  return taken > 0;
}

// Unlike a netlink request, these calls do not wait for the kernel's RTNL lock, which a driver can hold for seconds.
bool CarrierWatch::isRunning(const Watched& watched) const {
  // The index finds an interface that was renamed, and the name one that was removed and made again.
  ifreq request{};
  request.ifr_ifindex = watched.index;
  if (ioctl(socket_, SIOCGIFNAME, &request) != 0) request = watched.interface;
  if (ioctl(socket_, SIOCGIFFLAGS, &request) != 0) return errno != ENODEV;
  return (request.ifr_flags & IFF_RUNNING) != 0;
}

void CarrierWatch::readFlags() {
  withoutCarrier_ = 0;
  for (const Watched& watched : watched_) {
    if (!isRunning(watched)) withoutCarrier_ |= fabric::nicBit(watched.nic);
  }
}

}  // namespace weft::ofi
