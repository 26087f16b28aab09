#include "unit/topo_hosts.h"

#include <algorithm>

#include "topo/grouping.h"
#include "topo/layout.h"
#include "topo/nccl_cpu.h"
#include "topo/nccl_xml.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using Catch::Contains;
using topo::DataPath;
using topo::RootBuses;
using Addresses = std::vector<std::string>;
using Groups = std::vector<topo::NicGroup>;

topo::PciTree readThroughHwloc(const Machine& machine) {
  const DescribedToHwloc described(machine);
  topo::PciTree tree = topo::readPciTree();
  REQUIRE(tree.find(machine.nics().front()) != nullptr);
  return tree;
}

// What Weft makes of a host.
struct HostLayout {
  HostLayout(const Machine& machine, uint32_t nicGbps) : HostLayout(machine, machine.nics(), nicGbps) {}
  HostLayout(const Machine& machine, const Addresses& nics, uint32_t nicGbps, DataPath dataPath = DataPath::Direct)
      : tree(readThroughHwloc(machine)), groups(topo::groupByNearestGpu(nics, tree, dataPath)) {
    for (const topo::NicGroup& group : groups) {
      topo::DeviceLocation& device = devices.emplace_back();
      for (const size_t nic : group) device.nics.push_back(nics[nic]);
      device.speedMbps = static_cast<uint32_t>(group.size()) * nicGbps * 1000;
    }
  }

  [[nodiscard]] std::string corrections(RootBuses rootBuses = RootBuses::AsShown) const {
    return topo::correctionsForNccl(devices, tree, rootBuses, R"(host_hash="0xabc")");
  }

  // A line for each branch: its NUMA node, its place, the buses of its GPUs, and its devices.
  [[nodiscard]] std::vector<std::string> layout() const {
    std::vector<std::string> lines;
    for (const topo::Branch& branch : topo::layOut(devices, tree)) {
      std::string line = base::format("{} {}:", branch.numaNode, branch.place);
      for (const std::string& gpu : branch.gpus) line += " gpu" + gpu.substr(5, 2);
      for (const size_t device : branch.devices) line += base::format(" {}", device);
      lines.push_back(line);
    }
    return lines;
  }

  topo::PciTree tree;
  Groups groups;
  std::vector<topo::DeviceLocation> devices;
};

Groups runsOf(size_t length, size_t count) {
  Groups groups(count);
  for (size_t nic = 0; nic < length * count; ++nic) groups[nic / length].push_back(nic);
  return groups;
}

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t found = 0; (found = text.find(part, found)) != std::string::npos; ++found) ++count;
  return count;
}

TEST_CASE("p5: each GPU gets the four NICs of its switch, and NCCL their whole bandwidth") {
  const HostLayout host(p5(), 100);
  CHECK(host.groups == runsOf(4, 8));
  CHECK(host.layout().size() == 8);
  CHECK(host.layout().front() == "0 bridge 0000:45:00.0: gpu53 0");
  CHECK(host.layout().back() == "1 bridge 0000:bc:00.0: gpuca 7");
  CHECK(host.tree.cpusByNumaNode.at(1) == std::vector<unsigned>{4, 5, 6, 7});  // though only CPU 0 is allowed

  // 67 lanes of 6 Gbit/s are the fewest that carry 400.
  CHECK_THAT(host.corrections(), Catch::StartsWith(R"(<system version="1">
  <cpu numaid="0" host_hash="0xabc">
    <pci busid="0000:45:00.0">
      <pci busid="0000:4f:00.0" link_speed="8.0 GT/s PCIe" link_width="67"/>
    </pci>
    <pci busid="0000:56:00.0">)") && Catch::EndsWith("    </pci>\n  </cpu>\n</system>\n"));
  CHECK(occurrences(host.corrections(), R"(link_width="67")") == 8);
  CHECK(occurrences(host.corrections(), "<cpu") == 2);
}

TEST_CASE("p5: the devices do not depend on the order in which the NICs are listed") {
  Addresses nics = p5().nics();
  std::reverse(nics.begin(), nics.end());
  std::swap(nics[3], nics[17]);
  const HostLayout shuffled(p5(), nics, 100);
  const HostLayout ordered(p5(), 100);
  REQUIRE(shuffled.devices.size() == 8);
  for (size_t device = 0; device < 8; ++device) CHECK(shuffled.devices[device].nics == ordered.devices[device].nics);
}

TEST_CASE("p5: hidden GPUs and missing NICs leave the other devices as they are") {
  const HostLayout whole(p5(), 100);
  for (const topo::PciDevice& gpu : whole.tree.gpus) CHECK_THAT(whole.corrections(), !Contains(gpu.address()));

  SECTION("a container with the NICs of one GPU") {
    const HostLayout part(p5(), whole.devices[5].nics, 100);
    CHECK(part.groups == runsOf(4, 1));
    CHECK(occurrences(part.corrections(), "<pci") == 2);
    CHECK(part.layout() == Addresses{"1 NUMA node 1: gpu97 gpua8 gpub9 gpuca 0", "-1 host: gpu53 gpu64 gpu75 gpu86"});
  }
  SECTION("a NIC that does not work") {
    Addresses nics = p5().nics();
    nics.erase(nics.begin());
    const HostLayout host(p5(), nics, 100);
    CHECK(host.devices.at(0).nics.size() == 3);
    CHECK(host.devices.at(1).nics == whole.devices[1].nics);
    CHECK_THAT(host.corrections(), Contains(R"("0000:50:00.0" link_speed="8.0 GT/s PCIe" link_width="50")"));
  }
  SECTION("a virtual machine with one socket's half") {
    Machine half = p5();
    half.buses.erase(half.buses.begin(), half.buses.begin() + 4);
    const HostLayout host(half, 100);
    CHECK(host.groups == runsOf(4, 4));
    CHECK_THAT(host.corrections(), Contains(R"(numaid="1")") && !Contains(R"(numaid="0")"));
  }
  SECTION("a GPU that is off the bus") {
    Machine broken = p5();
    broken.buses[0].parts[0].behind[0].behind.pop_back();
    const HostLayout host(broken, 100);
    REQUIRE(host.devices.size() == 7 + 4);
    CHECK(host.devices[0].nics == whole.devices[1].nics);
  }
}

TEST_CASE("p5en: two GPUs share out the four NICs of their switch") {
  const HostLayout host(p5en(), 200);
  CHECK(host.groups == runsOf(2, 8));
  CHECK(host.layout().at(2) == "1 bridge 0000:67:00.0: gpu75 gpu76 4 5");
  CHECK(occurrences(host.corrections(), R"(link_width="67")") == 8);
  CHECK(occurrences(host.corrections(), "<pci") == 4 + 8);
}

TEST_CASE("p4d: two GPUs share a NIC, under a switch that NCCL has to be told of") {
  const HostLayout host(p4d(), 100);
  CHECK(host.groups == runsOf(1, 4));
  CHECK(host.layout().at(2) == "1 bus 0000:90 of NUMA node 1: gpu90 gpu90 2");
  CHECK(host.corrections().empty());
  CHECK_THAT(host.corrections(RootBuses::AreSwitches), Contains(R"(
  <cpu numaid="1" host_hash="0xabc">
    <pci busid="ffff:ff:03.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:90:1c.0"/>
      <pci busid="0000:90:1b.0"/>
      <pci busid="0000:90:1d.0"/>
    </pci>
    <pci busid="ffff:ff:04.0" )"));
  CHECK(HostLayout(p5(), 100).corrections(RootBuses::AreSwitches) == HostLayout(p5(), 100).corrections());
}

TEST_CASE("DGX H100: each GPU has its NIC, and those for storage stay apart and come last") {
  Addresses nics = dgxH100().nics();
  std::sort(nics.begin(), nics.end());
  const HostLayout host(dgxH100(), nics, 400);
  CHECK(host.groups == Groups{{0}, {3}, {4}, {5}, {6}, {9}, {10}, {11}, {1}, {2}, {7}, {8}});
  CHECK(host.tree.gpus.size() == 8);
  CHECK(host.layout().at(4) == "1 bridge 0000:98:00.0: gpu9d 4");
  CHECK(host.layout().at(9) == "1 NUMA node 1: 10 11");
  CHECK(host.corrections().empty());

  // With only those, the GPUs of each socket make do with what is there.
  const HostLayout storage(dgxH100(), {nics[1], nics[2], nics[7], nics[8]}, 200);
  CHECK(storage.layout().at(0) == "0 NUMA node 0: gpu1b gpu43 gpu52 gpu61 0 1");
}

TEST_CASE("DGX H100: the NICs of one socket stand in for each other, and those for storage for none of them") {
  Addresses nics = dgxH100().nics();
  std::sort(nics.begin(), nics.end());
  const HostLayout host(dgxH100(), nics, 400);
  const Groups forGpus(host.groups.begin(), host.groups.begin() + 8);
  for (const topo::NicGroup& device : forGpus) {
    const size_t neighbour = topo::neighboursOf(device, nics, host.tree).front();
    CHECK(std::count(forGpus.begin(), forGpus.end(), topo::NicGroup{neighbour}) == 1);
    CHECK(host.tree.find(nics[neighbour])->numaNode == host.tree.find(nics[device[0]])->numaNode);
    CHECK(topo::neighboursOf({&neighbour, 1}, nics, host.tree).front() == device[0]);
  }
}

TEST_CASE("Slingshot: each GPU has the NIC of its NUMA node") {
  const HostLayout host(slingshot(), 200);
  CHECK(host.groups == Groups{{3}, {2}, {1}, {0}});
  CHECK(host.layout().front() == "3 bus 0000:00 of NUMA node 3: gpu01 0");
  CHECK(topo::commonNumaNode(host.devices[1].nics, host.tree) == 2);
  CHECK(topo::commonNumaNode(slingshot().nics(), host.tree) == topo::kNoNumaNode);
  CHECK(host.corrections().empty());
}

TEST_CASE("a plain VM: the GPUs share out the NICs, and nothing has a NUMA node") {
  CHECK(HostLayout(plainVm(8, 4), 100).groups == runsOf(1, 4));
  CHECK(HostLayout(plainVm(2, 5), 100).groups == Groups{{0, 1, 2}, {3, 4}});
  const HostLayout host(plainVm(1, 2), 100);
  CHECK(host.layout() == Addresses{"-1 bus 0000:00: gpu00 0"});
  CHECK_THAT(host.corrections(), Contains(R"(numaid="-1")") && Contains(R"(link_width="34")"));
  CHECK(HostLayout(plainVm(1, 2), 25).corrections().empty());  // one link is wide enough
}

TEST_CASE("a console is no GPU, even with AMD's vendor id") {
  const auto gpusBeside = [](const char* display) {
    return readThroughHwloc({1, {{0, {{at(0, 2), display}, {at(0, 3), kConnectX}}}}}).gpus.size();
  };
  CHECK(gpusBeside("0300 [1002:515e]") == 0);  // ES1000
  CHECK(gpusBeside("0300 [1002:4752]") == 0);  // Rage XL
  CHECK(gpusBeside("0300 [1002:744c]") == 1);  // Radeon RX 7900
  CHECK(gpusBeside("0380 [1002:740c]") == 1);  // MI250X
  CHECK(gpusBeside("1200 [1002:74a1]") == 1);  // MI300X
}

TEST_CASE("two GPUs that share a NIC's NUMA node are both near it") {
  const auto gpu = [](int bus) { return port(at(bus), {Part{at(bus + 1), kNvidiaGpu, kGen4x16}}); };
  const auto nic = [](int bus, int slot) { return port(at(bus, slot), {Part{at(bus + 1 + slot), kConnectX}}); };
  Machine machine{2, {{0, {gpu(0x10), nic(0x10, 1)}}, {0, {gpu(0x20)}}, {1, {gpu(0x80)}}}};
  CHECK(HostLayout(machine, 100).layout() == Addresses{"0 NUMA node 0: gpu11 gpu21 0", "-1 host: gpu81"});

  SECTION("they share out the NICs of one's root bus") {
    machine.buses[0].parts.push_back(nic(0x10, 2));
    CHECK(HostLayout(machine, 100).groups == runsOf(1, 2));
  }
  SECTION("a NIC on a node without GPUs is not taken for nearer") {
    machine.buses[2].parts = {nic(0x80, 1)};
    CHECK(HostLayout(machine, 100).layout() == Addresses{"0 NUMA node 0: gpu11 gpu21 0", "1 host: 1"});
  }
  SECTION("four spread over two") {
    machine.buses.insert(machine.buses.end(), {{0, {gpu(0x30)}}, {0, {gpu(0x40), nic(0x40, 1)}}});
    CHECK(HostLayout(machine, 100).layout() ==
          Addresses{"0 NUMA node 0: gpu11 gpu21 0", "0 NUMA node 0: gpu31 gpu41 1", "-1 host: gpu81"});
  }
}

TEST_CASE("a GPU shares a switch only with the NICs under it") {
  const topo::PciTree tree = readThroughHwloc(dgxH100());
  CHECK(topo::sharesSwitch(at(0x1b), at(0x18), tree));
  CHECK_FALSE(topo::sharesSwitch(at(0x1b), at(0x40), tree));
  CHECK_FALSE(topo::sharesSwitch(at(0x1b), "", tree));
  CHECK_FALSE(topo::sharesSwitch("", at(0x18), tree));
  CHECK_FALSE(topo::sharesSwitch(at(0xc1), at(0xc2), readThroughHwloc(slingshot())));
}

TEST_CASE("without GPUs or without PCI, all NICs are one device") {
  const HostLayout host(plainVm(0, 3), 100);
  CHECK(host.groups == runsOf(3, 1));
  CHECK(host.corrections().empty());
  CHECK(HostLayout(p5(), {"", "", "0000:ee:00.0"}, 100).groups == runsOf(3, 1));
  CHECK(HostLayout(p5(), {"", p5().nics()[0], ""}, 100).groups == Groups{{1}, {0, 2}});
  CHECK(topo::groupByNearestGpu(p5().nics(), {}, DataPath::Direct) == runsOf(32, 1));
}

TEST_CASE("tcp keeps its NICs together unless some GPUs are nearer to some of them") {
  CHECK(HostLayout(plainVm(8, 4), plainVm(8, 4).nics(), 25, DataPath::ThroughCpu).groups == runsOf(4, 1));
  CHECK(HostLayout(slingshot(), slingshot().nics(), 200, DataPath::ThroughCpu).groups.size() == 4);
}

TEST_CASE("a socket with a GPU is listed even if it needs no correction") {
  const auto gpu = [](int bus) { return port(at(bus), {Part{at(bus + 1), kNvidiaGpu, kGen5x16}}); };
  const auto nic = [](int bus) { return port(at(bus), {Part{at(bus + 1), kConnectX, kGen4x8}}); };
  const Machine machine{2, {{0, {gpu(0x10)}}, {0, {nic(0x20)}}, {0, {nic(0x30)}}, {1, {gpu(0x80)}}}};
  CHECK_THAT(
      HostLayout(machine, 100).corrections(),
      Contains("link_width") && Catch::EndsWith("<cpu numaid=\"1\" host_hash=\"0xabc\">\n  </cpu>\n</system>\n"));
}

// The values are what the functions in NCCL 2.24 and 2.26 return.
TEST_CASE("a host's hash is the one that the calling release of NCCL computes") {
  const std::string named = topo::hostIdentity({{"NCCL_HOSTID", "host0"}}, "gpu-node-17");
  CHECK(topo::hostHash(named, 9) == 0x310a97d9f5);
  CHECK(topo::hostHash(named, 10) == 0x2c4666bb259e0ba1);
  const std::string booted = "gpu-node-170f3c1b2a-9d4e-4c57-8a16-5b7e2d90c4af1";
  CHECK(topo::hostHash(booted, 8) == 0x9a08bf4f3fed9abb);
  CHECK(topo::hostHash(booted, 11) == 0xb6c4404b517a24b6);
  CHECK_THAT(topo::hostIdentity({}, "gpu-node-17"), Catch::Matches("gpu-node-17[0-9a-f-]{36}"));
  CHECK_THAT(
      topo::cpuAttributes(0xabc),
      Catch::Matches(
          R"re(host_hash="0xabc" arch=("arm64"|"ppc64"|"x86_64" vendor=".{12}" familyid="\d+" modelid="\d+"))re"));
}

TEST_CASE("a link is widened only where it stands for several") {
  const Part gpu{at(0x31), kNvidiaGpu, kGen5x16};
  const auto nic = [](int bus, int function = 0) { return Part{at(bus, 0, function), kConnectX, kGen4x8}; };

  const Machine twoPorts{1, {{0, {port(at(0x30), {gpu}), port(at(0x30, 1), {nic(0x32, 0), nic(0x32, 1)})}}}};
  CHECK(HostLayout(twoPorts, 200).groups == runsOf(2, 1));
  CHECK(HostLayout(twoPorts, 200).corrections().empty());

  const Machine ownSwitches{
      1, {{0, {port(at(0x30), {gpu})}}, {0, {pciSwitch(0x40, {nic(0x43)})}}, {0, {pciSwitch(0x50, {nic(0x53)})}}}};
  CHECK(occurrences(HostLayout(ownSwitches, 400).corrections(), R"(link_width="134")") == 2);

  const Machine gpusSwitch{1, {{0, {pciSwitch(0x20, {nic(0x23), gpu})}}, {0, {pciSwitch(0x50, {nic(0x53)})}}}};
  CHECK_THAT(HostLayout(gpusSwitch, gpusSwitch.nics(), 400, DataPath::ThroughCpu).corrections(),
             Contains(R"(<pci busid="0000:21:00.0">)") && Contains(R"(link_width="134")"));
}

}  // namespace
}  // namespace weft::test
