// Providers and NICs that accept a registration of GPU memory, and then do not move its bytes.
#include <sys/mman.h>
#include <unistd.h>

#include "functional/gpu/machine.h"
#include "functional/harness/options.h"

namespace weft::functional {
namespace {

int kindsOf(Rank& self, int device) {
  Properties properties;
  CHECK_OK(self.net().properties(device, properties));
  return properties.ptrSupport & ~nccl::kPtrHost;
}

void checkMovesBytes(Rank& self, Placement placement) {
  constexpr size_t kBytes = 200 * kKiB;
  Ring ring(self.net());
  const Allocation source(ring.out, placement, kBytes);
  const Allocation target(ring.in, placement, kBytes);
  writePattern(source.contents(), 1);
  Request receive = ring.in.post(target.slice(0, kBytes));
  CHECK_OK(ring.out.post(source.slice(0, kBytes)).wait());
  CHECK_OK(receive.wait());
  CHECK(holdsPattern(target.contents(), 1));
}

// This cxi claims the version that has the fix, so only the trial can tell.
void findsAnEmptyDmaBuf(Rank& self) {
  setUpMachine("cxi", Vendor::Cuda);
  setVariable("STANDIN_RELEASE", "2.5-dev");
  const Log log;
  CHECK_EQ(kindsOf(self, 0), nccl::kPtrCuda);
  checkMovesBytes(self, Placement::Gpu);
  log.checkOnlyWarning({"only by address", "dma-buf cannot be used on lo", "offset 0", "not what it read back"});
}

// The sample's end still holds the pattern of the first NIC.
void findsAShortRegistration(Rank& self, const char* standIn, bool byAddress) {
  setUpMachine(standIn, Vendor::Cuda);
  setVariable("STANDIN_NICS", "3");
  setVariable("STANDIN_GPU", byAddress ? "lo1:address-end" : "lo1:dma-buf-end");
  const Log log;
  CHECK_EQ(kindsOf(self, 0), byAddress ? nccl::kPtrDmaBuf : nccl::kPtrCuda);
  checkMovesBytes(self, byAddress ? Placement::DmaBuf : Placement::Gpu);
  log.checkOnlyWarning({byAddress ? "only as dma-buf" : "only by address", "on lo1", "offset 2093056 of 2097152"});
}

// Without writes, the pattern gets into GPU memory by a read.
void findsAFaultWithoutWrites(Rank& self) {
  setUpMachine("efa-emulated", Vendor::Cuda);
  setVariable("STANDIN_GPU", "address-end dma-buf-end");
  const Log log;
  CHECK_EQ(kindsOf(self, 0), 0);
  log.checkOnlyWarning({"GPUDirect is off", "not what it read back"});
}

void doesWithoutANicThatLacks(Rank& self, const char* feature, const char* reason) {
  setUpMachine("efa-direct", Vendor::Cuda);
  setVariable("STANDIN_GPU", feature);
  setVariable("OFI_NCCL_DISABLE_DMABUF", "1");  // one wait is enough
  const Log log;
  CHECK_EQ(kindsOf(self, 0), 0);
  checkMovesBytes(self, Placement::Host);
  CHECK_EQ(log.warnings({"GPUDirect is off", "a trial by address failed on lo", reason}).size(), 1);
}

std::string pciObject(const char* kind, const char* address, const char* type, const std::string& inside = "") {
  return text("<object ", kind, R"( pci_busid="0000:)", address, R"(" pci_type=")", type, R"( [0000:0000] 00">)",
              inside, "</object>");
}

std::string nicAndGpu(const char* nic, const char* gpu) {
  return pciObject(R"(type="PCIDev")", nic, "0200 [1d0f:efa1]") +
         pciObject(R"(type="PCIDev")", gpu, "0302 [10de:2941]");
}

// One socket for each entry, which lists what is on its root bus. Our GPU is on bus 4.
void describeSockets(const std::vector<std::string>& sockets, const char* nics) {
  const auto sets = [](size_t index, unsigned mask) {
    return text(R"( os_index=")", index, R"(" cpuset="0x)", mask, R"(" complete_cpuset="0x)", mask, R"(" nodeset="0x)",
                mask, R"(" complete_nodeset="0x)", mask, R"(")");
  };
  const unsigned all = (1U << sockets.size()) - 1;
  std::string xml =
      text(R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n", R"(<topology version="2.0"><object type="Machine")",
           sets(0, all), R"( allowed_cpuset="0x)", all, R"(" allowed_nodeset="0x)", all, R"(">)");
  for (size_t socket = 0; socket < sockets.size(); ++socket) {
    const std::string own = sets(socket, 1U << socket);
    xml += text(R"(<object type="Package")", own, R"(><object type="NUMANode")", own, R"(/><object type="PU")", own,
                R"(/><object type="Bridge" bridge_type="0-1" bridge_pci="0000:[)", socket, "0-", socket, R"(4]">)",
                sockets[socket], "</object></object>");
  }
  xml += "</object></topology>\n";
  const int file = memfd_create("hwloc", 0);
  CHECK_EQ(write(file, xml.data(), xml.size()), std::ssize(xml));
  setVariable("HWLOC_XMLFILE", text("/proc/self/fd/", file));
  setVariable("STANDIN_PCI", nics);
  gpu().pciBus = 4;
}

// A GPU and a NIC, under one switch or only on one root bus.
void describePci(bool underASwitch) {
  const char* bridge = R"(type="Bridge" bridge_type="1-1" bridge_pci="0000:[02-04]")";
  const std::string devices = nicAndGpu("03:00.0", "04:00.0");
  describeSockets({underASwitch ? pciObject(bridge, "01:00.0", "0604 [1000:c030]", devices) : devices},
                  "0000:03:00.0 ");
}

// Device 0 is lo0, beside our GPU. Device 1 is lo1, on the other socket.
void setUpTwoSockets(const char* lacking) {
  setUpMachine("efa-direct", Vendor::Cuda);
  setVariable("STANDIN_NICS", "2");
  setVariable("STANDIN_GPU", lacking);
  describeSockets({nicAndGpu("03:00.0", "04:00.0"), nicAndGpu("13:00.0", "14:00.0")}, "0000:03:00.0 0000:13:00.0 ");
}

void advertisesAFarDeviceAsItsOwnRanksDo(Rank& self, const char* lacking, int kinds) {
  setUpTwoSockets(lacking);
  const Log log;
  CHECK_EQ(kindsOf(self, 0), kinds);
  CHECK_EQ(kindsOf(self, 1), kinds);
  checkMovesBytes(self, Placement::Gpu);
  log.checkNoWarning();
  CHECK_EQ(log.infos({"device 1 (lo1) is on another NUMA node than GPU 0"}).size(), 1);

  Listener listener(self.net(), 1);
  Ring far(Connector(self.net(), listener.handle(), 1), listener);
  const Allocation ofItsOwnGpu(far.out, Placement::Gpu, kKiB, 1);
  void* registration = nullptr;
  CHECK_EQ(self.net().regMr(far.out.raw(), gpu().allocate(kKiB, 0, false), kKiB, nccl::kPtrCuda, registration),
           Result::InvalidUsage);
  log.checkOnlyWarning({"memory of GPU 0", "on lo1", "NCCL_NET_GDR_LEVEL"});
}

void excusesOnlyDistance(Rank& self, const char* lacking, int nearKinds, int farKinds) {
  setUpTwoSockets(lacking);
  const Log log;
  CHECK_EQ(kindsOf(self, 0), nearKinds);
  CHECK_EQ(kindsOf(self, 1), farKinds);
  CHECK_EQ(log.warnings({"GPUDirect is off"}).size(), 1);
}

void mapsAsNcclWill(Rank& self, bool isCoherent, bool underASwitch) {
  setUpMachine("efa", Vendor::Cuda).isCoherent = isCoherent;
  describePci(underASwitch);
  CHECK_EQ(kindsOf(self, 0), nccl::kPtrCuda | nccl::kPtrDmaBuf);
  CHECK_EQ(gpu().exportsOverPci, isCoherent && underASwitch ? 1 : 0);
}

}  // namespace

void addGpuTrialScenarios(Scenarios& scenarios) {
  if (!hasNewHeaders()) return;
  const auto add = [&](const std::string& name, std::function<void(Rank&)> run) {
    scenarios.push_back({"gpu/trial/" + name, 1, Untouched, std::move(run)});
  };
  add("empty-dma-buf", findsAnEmptyDmaBuf);
  add("short/by-address", [](Rank& self) { findsAShortRegistration(self, "efa-direct", true); });
  add("short/dma-buf", [](Rank& self) { findsAShortRegistration(self, "cxi", false); });
  add("short/without-writes", findsAFaultWithoutWrites);
  add("silent", [](Rank& self) { doesWithoutANicThatLacks(self, "answers", "did not end within"); });
  add("error", [](Rank& self) { doesWithoutANicThatLacks(self, "access", "writing to GPU memory failed"); });
  constexpr int kBoth = nccl::kPtrCuda | nccl::kPtrDmaBuf;
  add("far/unreachable", [](Rank& self) { advertisesAFarDeviceAsItsOwnRanksDo(self, "lo1:access", kBoth); });
  add("far/by-address",
      [](Rank& self) { advertisesAFarDeviceAsItsOwnRanksDo(self, "lo1:access lo0:dma-buf", nccl::kPtrCuda); });
  add("far/near-fails", [](Rank& self) { excusesOnlyDistance(self, "lo0:access", 0, kBoth); });
  add("far/all-fail", [](Rank& self) { excusesOnlyDistance(self, "access", 0, 0); });
  add("far/refused", [](Rank& self) { excusesOnlyDistance(self, "lo1:peermem lo1:dma-buf", kBoth, 0); });
  add("mapping/grace-switch", [](Rank& self) { mapsAsNcclWill(self, true, true); });
  add("mapping/grace-cpu", [](Rank& self) { mapsAsNcclWill(self, true, false); });
  add("mapping/x86-switch", [](Rank& self) { mapsAsNcclWill(self, false, true); });
}

}  // namespace weft::functional
