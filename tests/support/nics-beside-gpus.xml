<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1">
    <object type="NUMANode" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
    <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-20]">
      <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[0a-0a]" pci_busid="0000:00:01.0" pci_type="0604 [0000:0000] [0000:0000] 00">
        <object type="PCIDev" pci_busid="0000:0a:00.0" pci_type="0302 [10de:0000] [0000:0000] 00"/>
        <object type="PCIDev" pci_busid="0000:0a:01.0" pci_type="0207 [15b3:0000] [0000:0000] 00">
          <object type="OSDev" name="mlx5_0" osdev_type="3"/>
        </object>
      </object>
      <object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[1b-1b]" pci_busid="0000:00:02.0" pci_type="0604 [0000:0000] [0000:0000] 00">
        <object type="PCIDev" pci_busid="0000:1b:00.0" pci_type="0302 [10de:0000] [0000:0000] 00"/>
        <object type="PCIDev" pci_busid="0000:1b:01.0" pci_type="0207 [15b3:0000] [0000:0000] 00">
          <object type="OSDev" name="mlx5_1" osdev_type="3"/>
        </object>
      </object>
    </object>
  </object>
</topology>
