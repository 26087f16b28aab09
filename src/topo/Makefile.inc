libweft_la_SOURCES += \
  src/topo/grouping.cc \
  src/topo/grouping.h \
  src/topo/interfaces.cc \
  src/topo/interfaces.h \
  src/topo/layout.cc \
  src/topo/layout.h \
  src/topo/nccl_cpu.cc \
  src/topo/nccl_cpu.h \
  src/topo/nccl_xml.cc \
  src/topo/nccl_xml.h \
  src/topo/pci.cc \
  src/topo/pci.h \
  src/topo/routes.cc \
  src/topo/routes.h \
  src/topo/selection.cc \
  src/topo/selection.h
