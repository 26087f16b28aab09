libweft_la_SOURCES += \
  src/topo/interfaces.h \
  src/topo/selection.h
