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

// A GPU on bus 4, and a NIC on bus 3. They are under one switch, or only on one root bus.
void describePci(bool underASwitch) {
  const auto object = [](const char* kind, const char* address, const char* type, const std::string& inside = "") {
    return text("<object ", kind, R"( pci_busid="0000:)", address, R"(" pci_type=")", type, R"( [0000:0000] 00">)",
                inside, "</object>");
  };
  const char* bridge = R"(type="Bridge" bridge_type="1-1" bridge_pci="0000:[02-04]")";
  const std::string devices = object(R"(type="PCIDev")", "03:00.0", "0200 [1d0f:efa1]") +
                              object(R"(type="PCIDev")", "04:00.0", "0302 [10de:2941]");
  const char* sets = R"( os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1")";
  const std::string xml =
      text(R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n", R"(<topology version="2.0"><object type="Machine")", sets,
           R"( allowed_cpuset="0x1" allowed_nodeset="0x1"><object type="NUMANode")", sets, R"(/><object type="PU")",
           sets, R"(/><object type="Bridge" bridge_type="0-1" bridge_pci="0000:[00-04]">)",
           underASwitch ? object(bridge, "01:00.0", "0604 [1000:c030]", devices) : devices,
           "</object></object></topology>\n");
  const int file = memfd_create("hwloc", 0);
  CHECK_EQ(write(file, xml.data(), xml.size()), std::ssize(xml));
  setVariable("HWLOC_XMLFILE", text("/proc/self/fd/", file));
  setVariable("STANDIN_PCI", "0000:03:00.0 ");
  gpu().pciBus = 4;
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
  add("mapping/grace-switch", [](Rank& self) { mapsAsNcclWill(self, true, true); });
  add("mapping/grace-cpu", [](Rank& self) { mapsAsNcclWill(self, true, false); });
  add("mapping/x86-switch", [](Rank& self) { mapsAsNcclWill(self, false, true); });
}

}  // namespace weft::functional
