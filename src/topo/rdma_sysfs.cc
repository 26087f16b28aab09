#include "topo/rdma_sysfs.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <memory>

#include "base/file.h"
#include "base/text.h"
#include "topo/pci.h"

namespace weft::topo {
namespace {

std::vector<std::string> namesInFolder(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::ranges::sort(names);
  return names;
}

unsigned leadingNumber(const std::string& text) {
  return static_cast<unsigned>(std::strtoul(text.c_str(), nullptr, 10));
}

}  // namespace

std::string RdmaSysfs::folderOf(const std::string& nic) const { return root_ + "/sys/class/infiniband/" + nic; }

std::string RdmaSysfs::readPort(const std::string& nic, unsigned port, const std::string& file) const {
  return std::string(base::trim(base::readFile(base::format("{}/ports/{}/{}", folderOf(nic), port, file))));
}

std::vector<std::string> RdmaSysfs::nics() const { return namesInFolder(folderOf("")); }

std::vector<std::string> RdmaSysfs::activeNics() const {
  std::vector<std::string> active = nics();
  std::erase_if(active, [&](const std::string& nic) { return firstActivePort(nic) == 0; });
  return active;
}

std::vector<std::string> RdmaSysfs::slingshotNics() const { return namesInFolder(root_ + "/sys/class/cxi"); }

// The link leads to the PCI function, or for a sub-function to a folder below that.
std::string RdmaSysfs::pciAddress(const std::string& nic) const {
  std::array<char, PATH_MAX> resolved{};
  if (realpath((folderOf(nic) + "/device").c_str(), resolved.data()) == nullptr) return "";
  const std::vector<std::string_view> folders = base::split(resolved.data(), '/');
  const auto last = std::find_if(folders.rbegin(), folders.rend(), isPciAddress);
  return last != folders.rend() ? std::string(*last) : "";
}

bool RdmaSysfs::isEfa(const std::string& nic) const {
  constexpr std::string_view kAmazon = "0x1d0f";
  return base::readFile(folderOf(nic) + "/device/vendor").starts_with(kAmazon);
}

bool RdmaSysfs::hasDeviceFile(const std::string& nic) const {
  return std::ranges::any_of(namesInFolder(folderOf(nic) + "/device/infiniband_verbs"), [&](const std::string& file) {
    return access((root_ + "/dev/infiniband/" + file).c_str(), F_OK) == 0;
  });
}

unsigned RdmaSysfs::firstActivePort(const std::string& nic) const {
  for (unsigned port = 1;; ++port) {
    const std::string state = readPort(nic, port, "state");
    if (state.empty()) return 0;
    if (state.ends_with("ACTIVE")) return port;
  }
}

// Nearly all NICs have one port. Those with more number their interfaces in dev_port, from 0.
unsigned RdmaSysfs::portOf(const std::string& nic, const std::string& interface) const {
  if (readPort(nic, 2, "state").empty()) return 1;
  const std::string number = base::readFile(base::format("{}/sys/class/net/{}/dev_port", root_, interface));
  return number.empty() ? 0 : leadingNumber(number) + 1;
}

// The file reads "400 Gb/sec (4X NDR)" or "2.5 Gb/sec (1X SDR)". strtod would depend on the locale.
uint32_t RdmaSysfs::speedMbps(const std::string& nic, unsigned port) const {
  const std::string rate = readPort(nic, port, "rate");
  return leadingNumber(rate) * 1000 + (rate.find(".5 Gb") != std::string::npos ? 500 : 0);
}

// A RoCE GID is an IPv6 address, or an IPv4 address behind the prefix ::ffff. Unused entries are zero.
std::optional<RoceGid> RdmaSysfs::gid(const std::string& nic, unsigned port, unsigned index) const {
  using Family = base::IpAddress::Family;
  constexpr unsigned kMappedPrefixBits = 96;
  constexpr base::IpAddress kMapped{Family::V6, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
  std::optional<base::IpAddress> ip = base::IpAddress::parse(readPort(nic, port, base::format("gids/{}", index)));
  if (!ip || *ip == base::IpAddress{Family::V6}) return std::nullopt;
  if (ip->sharesPrefix(kMapped, kMappedPrefixBits)) {
    ip = base::IpAddress{Family::V4, {ip->bytes[12], ip->bytes[13], ip->bytes[14], ip->bytes[15]}};
  }
  return RoceGid{*ip, readPort(nic, port, base::format("gid_attrs/types/{}", index)).ends_with("v1")};
}

std::optional<unsigned> RdmaSysfs::roceTrafficClass(const std::string& nic, unsigned port) const {
  const std::string text =
      base::readFile(base::format("{}/sys/kernel/config/rdma_cm/{}/ports/{}/default_roce_tos", root_, nic, port));
  return text.empty() ? std::nullopt : std::optional(leadingNumber(text));
}

}  // namespace weft::topo
