// What the kernel says about this host's RDMA NICs. libfabric leaves some of it out, depending on its release.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ip_address.h"

namespace weft::topo {

enum class LinkLayer : uint8_t { Unknown, InfiniBand, Ethernet };

// An entry of a RoCE port's GID table.
struct RoceGid {
  base::IpAddress ip;
  bool isVersion1 = false;
};

// NICs go by their names under /sys/class/infiniband, and ports count from 1. What cannot be read is empty or zero.
class RdmaSysfs {
 public:
  // `root` is the folder that holds sys and dev.
  explicit RdmaSysfs(std::string root = "") : root_(std::move(root)) {}

  // All are sorted. An active NIC has a port with a link.
  [[nodiscard]] std::vector<std::string> nics() const;
  [[nodiscard]] std::vector<std::string> activeNics() const;
  [[nodiscard]] std::vector<std::string> slingshotNics() const;

  [[nodiscard]] std::string pciAddress(const std::string& nic) const;
  [[nodiscard]] bool isEfa(const std::string& nic) const;
  // A container sees all of the host's NICs in sysfs, but has device files only for those that it was given.
  [[nodiscard]] bool hasDeviceFile(const std::string& nic) const;
  [[nodiscard]] unsigned firstActivePort(const std::string& nic) const;
  // The port behind a network interface of the NIC. Zero if the NIC has several and the interface does not tell.
  [[nodiscard]] unsigned portOf(const std::string& nic, const std::string& interface) const;

  [[nodiscard]] uint32_t speedMbps(const std::string& nic, unsigned port) const;
  [[nodiscard]] std::optional<RoceGid> gid(const std::string& nic, unsigned port, unsigned index) const;
  // The traffic class of rdma_cm's connections. The kernel shows it only while the NIC has a folder in configfs.
  [[nodiscard]] std::optional<unsigned> roceTrafficClass(const std::string& nic, unsigned port) const;

 private:
  [[nodiscard]] std::string folderOf(const std::string& nic) const;
  [[nodiscard]] std::string readPort(const std::string& nic, unsigned port, const std::string& file) const;

  std::string root_;
};

}  // namespace weft::topo
