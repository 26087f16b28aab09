libweft_la_SOURCES += \
  src/rdma/protocol.h
