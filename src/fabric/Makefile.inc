libweft_la_SOURCES += \
  src/fabric/fabric.h \
  src/fabric/host.h
