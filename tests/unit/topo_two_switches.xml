<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" allowed_cpuset="0x1" allowed_nodeset="0x1">
    <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-22]">
      <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[10-12]" pci_busid="0000:00:01.0" pci_type="0604 [1000:c010] [0000:0000] 00">
        <object type="Bridge" bridge_type="1-1" depth="2" bridge_pci="0000:[11-11]" pci_busid="0000:10:00.0" pci_type="0604 [1000:c010] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0000:11:00.0" pci_type="0302 [10de:2330] [0000:0000] 00"/>
        </object>
        <object type="Bridge" bridge_type="1-1" depth="2" bridge_pci="0000:[12-12]" pci_busid="0000:10:01.0" pci_type="0604 [1000:c010] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0000:12:00.0" pci_type="0200 [15b3:1021] [0000:0000] 00"/>
          <object type="PCIDev" pci_busid="0000:12:00.1" pci_type="0200 [15b3:1021] [0000:0000] 00"/>
        </object>
      </object>
      <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[20-22]" pci_busid="0000:00:02.0" pci_type="0604 [1000:c010] [0000:0000] 00">
        <object type="Bridge" bridge_type="1-1" depth="2" bridge_pci="0000:[21-21]" pci_busid="0000:20:00.0" pci_type="0604 [1000:c010] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0000:21:00.0" pci_type="0302 [10de:2330] [0000:0000] 00"/>
        </object>
        <object type="Bridge" bridge_type="1-1" depth="2" bridge_pci="0000:[22-22]" pci_busid="0000:20:01.0" pci_type="0604 [1000:c010] [0000:0000] 00">
          <object type="PCIDev" pci_busid="0000:22:00.0" pci_type="0200 [15b3:1021] [0000:0000] 00"/>
        </object>
      </object>
    </object>
  </object>
</topology>
