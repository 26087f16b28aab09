// Prints what Weft learns from hwloc, so that the tarball's way of loading it is tried on hosts without a PCI NIC.
#include <cstdio>

#include "topo/pci.h"

int main() {
  const weft::topo::PciTree tree = weft::topo::readPciTree();
  for (const auto& [node, cpus] : tree.cpusByNumaNode) std::printf("node %d has %zu CPUs\n", node, cpus.size());
  for (const weft::topo::PciDevice& device : tree.others) std::printf("device %s\n", device.address().c_str());
}
