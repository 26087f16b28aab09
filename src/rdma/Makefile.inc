libweft_la_SOURCES += \
  src/rdma/block_set.h \
  src/rdma/granter.cc \
  src/rdma/granter.h \
  src/rdma/protocol.cc \
  src/rdma/protocol.h \
  src/rdma/slots.cc \
  src/rdma/slots.h \
  src/rdma/striping.cc \
  src/rdma/striping.h \
  src/rdma/wire.h \
  src/rdma/writer.cc \
  src/rdma/writer.h
