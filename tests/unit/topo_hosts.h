// Hosts as hwloc would describe them. They are written from public descriptions, not captured from real machines.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <cstdlib>
#include <string>
#include <vector>

#include "base/text.h"
#include "host/descriptor.h"

namespace weft::test {

// A PCI function, with the bus behind it if it is a bridge.
struct Part {
  std::string address;
  std::string type;  // class, vendor and device, in hwloc's spelling
  double gigabytesPerSecond = 0;
  std::vector<Part> behind{};
};

struct RootBus {
  int numaNode;
  std::vector<Part> parts;
};

constexpr const char* kNvidiaGpu = "0302 [10de:2330]";
constexpr const char* kEfa = "0200 [1d0f:efa1]";
constexpr const char* kConnectX = "0207 [15b3:1021]";
constexpr const char* kCassini = "0200 [17db:0501]";
constexpr const char* kBridge = "0604 [1000:c030]";
constexpr const char* kConsole = "0300 [1a03:2000]";
constexpr double kGen4x8 = 15.754;
constexpr double kGen4x16 = 31.508;
constexpr double kGen5x16 = 63.015;

inline std::string at(int bus, int slot = 0, int function = 0) {
  return base::format("0000:{:02x}:{:02x}.{}", bus, slot, function);
}

inline Part port(std::string address, std::vector<Part> behind) {
  const double link = behind.front().gigabytesPerSecond;
  return {std::move(address), kBridge, link, std::move(behind)};
}

// A root port on `bus`, and a switch that takes the next two buses.
inline Part pciSwitch(int bus, const std::vector<Part>& parts) {
  Part upstream{at(bus + 1), kBridge, kGen5x16};
  for (const Part& part : parts)
    upstream.behind.push_back(port(at(bus + 2, static_cast<int>(upstream.behind.size())), {part}));
  return port(at(bus), {upstream});
}

// Each NUMA node has four CPUs.
struct Machine {
  int numaNodes = 1;
  std::vector<RootBus> buses{};

  [[nodiscard]] std::string xml() const {
    const std::string all = sets((1U << 4 * numaNodes) - 1, (1U << numaNodes) - 1);
    std::string text = R"(<?xml version="1.0" encoding="UTF-8"?>)"
                       "\n"
                       R"(<topology version="2.0">)";
    text += base::format(R"(<object type="Machine" os_index="0" {} allowed_cpuset="0x1" allowed_nodeset="0x1">)", all);
    for (int node = 0; node < numaNodes; ++node) {
      const std::string own = sets(0xfU << 4 * node, 1U << node);
      text += base::format(R"(<object type="Package" os_index="{0}" {1}><object type="NUMANode" os_index="{0}" {1}/>)",
                           node, own);
      for (int cpu = 4 * node; cpu < 4 * node + 4; ++cpu) {
        text += base::format(R"(<object type="PU" os_index="{}" {}/>)", cpu, sets(1U << cpu, 1U << node));
      }
      text += busesOf(node) + "</object>";
    }
    return text + busesOf(-1) + "</object></topology>\n";
  }

  [[nodiscard]] std::vector<std::string> nics() const {
    std::vector<std::string> addresses;
    for (const RootBus& bus : buses) collectNics(bus.parts, addresses);
    return addresses;
  }

 private:
  static std::string sets(unsigned cpus, unsigned nodes) {
    return base::format(R"(cpuset="{0:#x}" complete_cpuset="{0:#x}" nodeset="{1:#x}" complete_nodeset="{1:#x}")", cpus,
                        nodes);
  }

  static std::string bridgeTo(const std::vector<Part>& parts, int upstreamType) {
    return base::format(R"(type="Bridge" bridge_type="{}-1" bridge_pci="0000:[{}-ff]")", upstreamType,
                        parts.front().address.substr(5, 2));
  }

  [[nodiscard]] std::string busesOf(int node) const {
    std::string text;
    for (const RootBus& bus : buses) {
      if (bus.numaNode == node)
        text += base::format("<object {}>{}</object>", bridgeTo(bus.parts, 0), describe(bus.parts));
    }
    return text;
  }

  // NOLINTBEGIN(misc-no-recursion): as deep as the PCI tree
  static std::string describe(const std::vector<Part>& parts) {
    std::string text;
    for (const Part& part : parts) {
      text += base::format(R"(<object {} pci_busid="{}" pci_type="{} [0000:0000] 00" pci_link_speed="{}">{}</object>)",
                           part.behind.empty() ? R"(type="PCIDev")" : bridgeTo(part.behind, 1), part.address, part.type,
                           part.gigabytesPerSecond, describe(part.behind));
    }
    return text;
  }

  static void collectNics(const std::vector<Part>& parts, std::vector<std::string>& addresses) {
    for (const Part& part : parts) {
      if (part.type.starts_with("02")) addresses.push_back(part.address);
      collectNics(part.behind, addresses);
    }
  }
  // NOLINTEND(misc-no-recursion)
};

// While it lives, hwloc takes this host for that machine.
class DescribedToHwloc {
 public:
  explicit DescribedToHwloc(const Machine& machine) {
    const std::string xml = machine.xml();
    REQUIRE(write(file_.get(), xml.data(), xml.size()) == std::ssize(xml));
    setenv("HWLOC_XMLFILE", base::format("/proc/self/fd/{}", file_.get()).c_str(), 1);
  }
  ~DescribedToHwloc() { unsetenv("HWLOC_XMLFILE"); }

 private:
  host::Descriptor file_ = host::Descriptor::open([] { return memfd_create("hwloc", 0); });
};

// Each of four switches has two GPUs and a NIC, but the hypervisor shows it as a root bus, and no link speeds.
inline Machine p4d() {
  Machine host{2};
  for (const int bus : {0x10, 0x20, 0x90, 0xa0}) {
    host.buses.push_back(
        {bus / 0x80, {{at(bus, 0x1b), kEfa}, {at(bus, 0x1c), kNvidiaGpu}, {at(bus, 0x1d), kNvidiaGpu}}});
  }
  return host;
}

// Equal switches, half of them on each socket, each with four NICs and then its GPUs.
inline Machine awsSwitches(int switches, int gpusEach, double nicLink) {
  Machine host{2};
  for (int index = 0; index < switches; ++index) {
    const int bus = 0x44 + 0x11 * index;
    std::vector<Part> parts;
    for (int slot = 0; slot < 4 + gpusEach; ++slot) {
      const bool isNic = slot < 4;
      parts.push_back({at(bus + 11 + slot), isNic ? kEfa : kNvidiaGpu, isNic ? nicLink : kGen5x16});
    }
    host.buses.push_back({2 * index / switches, {pciSwitch(bus, parts)}});
  }
  return host;
}

inline Machine p5() { return awsSwitches(8, 1, kGen4x8); }
inline Machine p5en() { return awsSwitches(4, 2, kGen4x16); }

// A NIC beside each GPU, and on each socket a card with two ports for storage.
inline Machine dgxH100() {
  Machine host{2};
  for (const int bus : {0x15, 0x3d, 0x4c, 0x5b, 0x97, 0xbd, 0xcb, 0xd9}) {
    host.buses.push_back(
        {bus / 0x80, {pciSwitch(bus, {{at(bus + 3), kConnectX, kGen5x16}, {at(bus + 6), kNvidiaGpu, kGen5x16}})}});
  }
  for (const int bus : {0x28, 0xa9}) {
    host.buses.push_back(
        {bus / 0x80,
         {port(at(bus), {{at(bus + 1, 0, 0), kConnectX, kGen5x16}, {at(bus + 1, 0, 1), kConnectX, kGen5x16}})}});
  }
  host.buses.push_back({0, {port(at(0, 0x0f), {{at(1), kConsole}})}});
  return host;
}

// One socket in four NUMA nodes. Each has a GPU and a NIC on two root ports, with no switch.
inline Machine slingshot() {
  Machine host{4};
  for (int node = 0; node < 4; ++node) {
    const int bus = 0xc0 - 0x40 * node;
    host.buses.push_back({node,
                          {port(at(bus, 1), {{at(bus + 1), kNvidiaGpu, kGen4x16}}),
                           port(at(bus, 3), {{at(bus + 2), kCassini, kGen4x16}})}});
  }
  return host;
}

// Everything on one bus that belongs to neither NUMA node.
inline Machine plainVm(int gpus, int nics) {
  std::vector<Part> parts{{at(0, 2), kConsole}};
  for (int index = 0; index < nics + gpus; ++index)
    parts.push_back({at(0, 4 + index), index < nics ? kConnectX : kNvidiaGpu});
  return {2, {{-1, parts}}};
}

}  // namespace weft::test
