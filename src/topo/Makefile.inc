libweft_la_SOURCES += \
  src/topo/grouping.cc \
  src/topo/grouping.h \
  src/topo/interfaces.cc \
  src/topo/interfaces.h \
  src/topo/pci.cc \
  src/topo/pci.h \
  src/topo/selection.cc \
  src/topo/selection.h
