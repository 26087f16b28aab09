#include "ofi/carrier.h"

// The C library's headers must come before the kernel's.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>

#include "base/file.h"
#include "base/text.h"

namespace weft::ofi {
namespace {

// Empty if the interface has been removed.
std::optional<bool> holdsOddNumber(int file) {
  std::array<char, 24> text{};
  if (file < 0 || pread(file, text.data(), text.size() - 1, 0) <= 0) return std::nullopt;
  return std::strtoul(text.data(), nullptr, 10) % 2 != 0;
}

}  // namespace

CarrierWatch::CarrierWatch(std::span<const NicInfo> nics) {
  if (std::all_of(nics.begin(), nics.end(), [](const NicInfo& nic) { return nic.scope == 0; })) return;
  watched_.reserve(nics.size());
  socket_ = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
  const sockaddr_nl linkEvents{AF_NETLINK, 0, 0, RTMGRP_LINK};
  if (socket_ < 0 || bind(socket_, reinterpret_cast<const sockaddr*>(&linkEvents), sizeof linkEvents) != 0) return;
  for (size_t nic = 0; nic < nics.size(); ++nic) {
    Watched watched{nic, {}, static_cast<int>(nics[nic].scope)};
    watched.interface.ifr_ifindex = watched.index;
    if (ioctl(socket_, SIOCGIFNAME, &watched.interface) == 0) openChangesFile(watched_.emplace_back(watched));
  }
  readFlags();
}

CarrierWatch::~CarrierWatch() {
  if (socket_ >= 0) close(socket_);
  for (const Watched& watched : watched_) {
    if (watched.changesFile >= 0) close(watched.changesFile);
  }
}

// The file `carrier` is read only once, since that waits for the kernel's RTNL lock, which a driver can hold for
// seconds.
void CarrierWatch::openChangesFile(Watched& watched) const {
  const std::string folder = base::format("/sys/class/net/{}/", std::string_view(watched.interface.ifr_name));
  const auto read = [&](const char* name) { return std::string(base::trim(base::readFile(folder + name))); };
  // /sys shows the namespace of whoever mounted it, where this name may be another interface's.
  ifreq hardware = watched.interface;
  if (ioctl(socket_, SIOCGIFHWADDR, &hardware) != 0 || read("ifindex") != std::to_string(watched.index)) return;
  const auto* mac = reinterpret_cast<const uint8_t*>(hardware.ifr_hwaddr.sa_data);
  if (!read("address").starts_with(
          base::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5])))
    return;

  const std::string changes = read("carrier_changes");
  const std::string carrier = read("carrier");
  if (changes.empty() || carrier.empty() || read("carrier_changes") != changes) return;
  watched.hasCarrierWhenOdd = (changes.back() % 2 != 0) == (carrier == "1");
  watched.changesFile = open((folder + "carrier_changes").c_str(), O_RDONLY | O_CLOEXEC);
}

// Events are not parsed. Each only says that the flags must be read again, so it does no harm if some are lost.
fabric::NicSet CarrierWatch::nicsWithoutCarrier() {
  if (!watched_.empty() && takeEvents()) readFlags();
  fabric::NicSet nics = notRunning_;
  for (const Watched& watched : watched_) {
    if (holdsOddNumber(watched.changesFile) == !watched.hasCarrierWhenOdd) nics |= fabric::nicBit(watched.nic);
  }
  return nics;
}

bool CarrierWatch::takeEvents() const {
  constexpr int kMostAtOnce = 256;
  int taken = 0;
  while (taken < kMostAtOnce && (recv(socket_, nullptr, 0, 0) >= 0 || errno == ENOBUFS)) ++taken;
  return taken > 0;
}

// Unlike a netlink request, these calls do not wait for the RTNL lock.
bool CarrierWatch::isRunning(const Watched& watched) const {
  // The index finds an interface that was renamed, and the name one that was removed and made again.
  ifreq request{};
  request.ifr_ifindex = watched.index;
  if (ioctl(socket_, SIOCGIFNAME, &request) != 0) request = watched.interface;
  if (ioctl(socket_, SIOCGIFFLAGS, &request) != 0) return errno != ENODEV;
  return (request.ifr_flags & IFF_RUNNING) != 0;
}

void CarrierWatch::readFlags() {
  notRunning_ = 0;
  for (const Watched& watched : watched_) {
    if (!isRunning(watched)) notRunning_ |= fabric::nicBit(watched.nic);
  }
}

}  // namespace weft::ofi
